import { execFileSync } from "node:child_process";

/** A self-signed certificate and its key, in PEM. */
export function makeCertificate(name, alternative = `DNS:${name}`) {
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-"];
  const names = ["-subj", `/CN=${name}`, "-addext", `subjectAltName=${alternative}`];
  const pem = execFileSync("openssl", ["req", "-x509", ...key, ...names], { encoding: "utf8", stdio: "pipe" });
  const split = pem.indexOf("-----BEGIN CERTIFICATE");
  return { key: pem.slice(0, split), cert: pem.slice(split) };
}
