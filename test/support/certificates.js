import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { findProgram, required } from "./programs.js";

/** A self-signed certificate for localhost, made in a workspace. Its `path` is for NODE_EXTRA_CA_CERTS. */
export function makeCertificate(at) {
  const [key, path] = [at("key.pem"), at("certificate.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost".split(" ");
  const openssl = required(findProgram("openssl"), "openssl", "install-servers.sh");
  execFileSync(openssl, [...request, "-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", path], {
    stdio: "ignore",
  });
  return { key: readFileSync(key), cert: readFileSync(path), path };
}
