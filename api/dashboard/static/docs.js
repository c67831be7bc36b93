// The API's page, which Swagger UI draws from the specification.
"use strict";

// Swagger UI fills a form's optional fields with samples, such as "string", and sends even those
// that are empty. Here they begin empty, and are sent only if they are filled in.
function emptyOptionalFields(spec) {
  for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
    const form = operation.requestBody?.content["multipart/form-data"];
    if (!form) continue;
    const schema = form.schema.$ref ? spec.components.schemas[form.schema.$ref.split("/").pop()] : form.schema;
    for (const [name, field] of Object.entries(schema.properties)) {
      if (schema.required.includes(name) || field.type === "boolean") continue;
      Object.assign(field, field.anyOf?.[0], { anyOf: undefined, example: field.type === "array" ? [] : "" });
      if (field.enum) field.enum = ["", ...field.enum];
    }
  }
  return spec;
}

function withoutEmptyFields(request) {
  if (!(request.body instanceof FormData)) return request;
  const filled = new FormData();
  for (const [name, value] of request.body) if (value !== "") filled.append(name, value);
  return Object.assign(request, { body: filled });
}

// Swagger UI's dark colours go by a class, and not by the system's choice.
const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = () => document.documentElement.classList.toggle("dark-mode", darkness.matches);
darkness.onchange();

(async () => {
  const spec = await (await reach("openapi.json")).json();
  spec.servers = [{ url: new URL(".", document.baseURI).href.slice(0, -1) }];
  SwaggerUIBundle({ spec: emptyOptionalFields(spec), dom_id: "#api", validatorUrl: null, requestInterceptor: withoutEmptyFields });
})();
