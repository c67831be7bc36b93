"""Choose a pipeline's model and that model's own parameters in one search."""

from sklearn.datasets import load_wine
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tuner import Categorical, Float, Int, PSOSearchCV

svc, neighbours = SVC(), KNeighborsClassifier()
space = {
    "model": Categorical([svc, neighbours]),
    "model__C": Float(1e-2, 1e3, log=True, when={"model": [svc]}),
    "model__kernel": Categorical(["rbf", "poly"], when={"model": [svc]}),
    "model__degree": Int(2, 4, when={"model__kernel": ["poly"]}),
    "model__n_neighbors": Int(1, 40, log=True, when={"model": [neighbours]}),
}
pipeline = Pipeline([("scale", StandardScaler()), ("model", svc)])

search = PSOSearchCV(pipeline, space, n_iter=30, random_state=0)
search.fit(*load_wine(return_X_y=True))
print(f"accuracy {search.best_score_:.3f} with {search.best_params_}")
