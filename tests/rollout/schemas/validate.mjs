// Reads a JSON list of Argo Rollouts and Traefik resources on stdin, and prints a JSON list of their faults.
import { readFileSync } from "node:fs";

const PACKAGES = { "argoproj.io/v1alpha1": "argo-rollouts", "traefik.io/v1alpha1": "traefik" };

// These schemas allow unknown fields, so a misspelt one would pass. A field that the validator never reads is one.
function watched(value, path, unread) {
  if (value === null || typeof value !== "object") return value;
  const copy = Array.isArray(value) ? [] : {};
  for (const [key, child] of Object.entries(value)) {
    copy[key] = watched(child, `${path}/${key}`, unread);
    unread.add(`${path}/${key}`);
  }
  return new Proxy(copy, {
    get(target, key) {
      unread.delete(`${path}/${String(key)}`);
      return target[key];
    },
  });
}

const faults = [];
for (const resource of JSON.parse(readFileSync(0, "utf8"))) {
  const { apiVersion, kind } = resource;
  const models = await import(`@kubernetes-models/${PACKAGES[apiVersion]}/${apiVersion}/${kind}`);
  const unread = new Set();
  try {
    models[kind].prototype.validate.call(watched(resource, kind, unread));
  } catch (error) {
    faults.push(`${kind}: ${error.message}`);
  }
  faults.push(...[...unread].map((path) => `${path} is not in the schema`));
}
console.log(JSON.stringify(faults));
