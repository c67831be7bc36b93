from api import serve as serve
