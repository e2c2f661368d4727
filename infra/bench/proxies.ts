// The same site behind each proxy: one core, kept connections to the backend, forwarding headers, no access log.
import { execFileSync } from "node:child_process";
import { chmodSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Content, HttpRoute, type ServiceRoutes } from "@baton/core";
import { blobsOf, routes, Store } from "@baton/store";
import { freePort, Group } from "./processes.ts";

export const LARGE_BYTES = 100 * 1024;

export interface Site {
  folder: string;
  backendPort: number;
  certificate: string;
  key: string;
}

export interface Running {
  group: Group;
  http: number;
  https: number;
}

type Ports = Pick<Running, "http" | "https">;

function write(folder: string, name: string, text: string): string {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

function startNginx(program: string, parent: string, http: string): Group {
  const folder = mkdtempSync(join(parent, "nginx-"));
  chmodSync(folder, 0o755);
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const text = `daemon off; pid nginx.pid; worker_processes 1; events { worker_connections 19000; }
    http { access_log off; keepalive_requests 100000000; ${temporary.join(" ")} ${http} }`;
  return new Group(
    [program, "-p", folder, "-e", "stderr", "-c", write(folder, "nginx.conf", text)],
    join(folder, "log"),
  );
}

export async function startSite(nginx: string, folder: string): Promise<Site> {
  const site = {
    folder,
    backendPort: await freePort(),
    certificate: join(folder, "cert.pem"),
    key: join(folder, "key.pem"),
  };
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", site.key];
  const names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"];
  execFileSync("openssl", ["req", "-x509", ...key, ...names, "-out", site.certificate], { stdio: "ignore" });
  chmodSync(folder, 0o755);
  write(folder, "large", "x".repeat(LARGE_BYTES));
  // With server-side includes on, nginx does not know an answer's length and sends it in chunks.
  const locations = `location / { return 200 "Hello, world\\n"; } location = /large { root ${folder}; sendfile on; }
    location = /chunked { alias ${folder}/large; ssi on; ssi_types *; }`;
  startNginx(nginx, folder, `server { listen 127.0.0.1:${site.backendPort} backlog=4096; ${locations} }`);
  return site;
}

export const peers: Record<string, (program: string, site: Site, ports: Ports) => Group> = {
  traefik(program, { folder, backendPort, certificate, key }, { http, https }) {
    const router = { rule: "Host(`localhost`)", service: "web" };
    const routing = {
      http: {
        routers: {
          plain: { ...router, entryPoints: ["http"] },
          secure: { ...router, entryPoints: ["https"], tls: {} },
        },
        services: { web: { loadBalancer: { servers: [{ url: `http://127.0.0.1:${backendPort}` }] } } },
      },
      tls: { certificates: [{ certFile: certificate, keyFile: key }] },
    };
    const flags = [
      "--global.checkNewVersion=false",
      `--entryPoints.http.address=127.0.0.1:${http}`,
      `--entryPoints.https.address=127.0.0.1:${https}`,
      `--providers.file.filename=${write(folder, "traefik.yml", JSON.stringify(routing))}`,
    ];
    return new Group([program, ...flags], join(folder, "traefik.log"), { GOMAXPROCS: "1" });
  },

  caddy(program, { folder, backendPort, certificate, key }, { http, https }) {
    const transport = { protocol: "http", keep_alive: { max_idle_conns_per_host: 200 } };
    const handle = [{ handler: "reverse_proxy", upstreams: [{ dial: `127.0.0.1:${backendPort}` }], transport }];
    const server = {
      routes: [{ match: [{ host: ["localhost"] }], handle }],
      automatic_https: { disable: true },
      protocols: ["h1", "h2"],
    };
    const servers = {
      plain: { ...server, listen: [`127.0.0.1:${http}`] },
      secure: { ...server, listen: [`127.0.0.1:${https}`], tls_connection_policies: [{}] },
    };
    const config = {
      admin: { disabled: true },
      apps: { http: { servers }, tls: { certificates: { load_files: [{ certificate, key }] } } },
    };
    const command = [program, "run", "--config", write(folder, "caddy.json", JSON.stringify(config))];
    return new Group(command, join(folder, "caddy.log"), { GOMAXPROCS: "1", HOME: folder });
  },

  nginx(program, { folder, backendPort, certificate, key }, { http, https }) {
    const headers = ['Connection ""', "Host $host", "X-Forwarded-For $remote_addr", "X-Forwarded-Proto $scheme"];
    return startNginx(
      program,
      folder,
      `upstream web { server 127.0.0.1:${backendPort}; keepalive 200; keepalive_requests 100000000; }
      server {
        listen 127.0.0.1:${http} backlog=4096; listen 127.0.0.1:${https} ssl http2; server_name localhost;
        ssl_certificate ${certificate}; ssl_certificate_key ${key}; ssl_protocols TLSv1.3;
        proxy_http_version 1.1; proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;
        ${headers.map((header) => `proxy_set_header ${header};`).join(" ")}
        location / { proxy_pass http://web; }
      }`,
    );
  },
};

export function startBareNode({ folder, certificate, key }: Site, { http, https }: Ports): Group {
  const args = [`${http}`, `${https}`, certificate, key, join(folder, "large")];
  return new Group([process.execPath, "infra/bench/bare-server.mjs", ...args], join(folder, "node.log"));
}

/** `baton serve edge` on a Redis of its own, with the table written as a worker would write it. */
export async function startBaton(
  program: string,
  site: Site,
  { http, https }: Ports,
  routeCount: number,
): Promise<Group> {
  const dataDir = mkdtempSync(join(site.folder, "baton-"));
  const socket = join(dataDir, "bench.sock");
  const redis = new Group(
    ["redis-server", "--port", "0", "--unixsocket", socket, "--dir", dataDir],
    join(dataDir, "redis.log"),
  );
  const redisUrl = `unix://${socket}`;
  const store = new Store({ redisUrl, dataDir }, { info() {}, warn() {}, error() {} });
  await redis.until(() => store.connection.ready);
  await store.presence.edges();
  await store.documents.transact((transaction) => {
    const seal = (path: string): Content => {
      const blob = store.vault.digest(readFileSync(path));
      transaction.put(blobsOf("bench"), blob, store.vault.seal(readFileSync(path)));
      return { blob };
    };
    const measured = {
      host: "localhost",
      plainHttp: "serve",
      tls: { certificate: seal(site.certificate), key: seal(site.key) },
    };
    for (let i = 0; i < routeCount; i++) {
      // Half of the others are paths of the measured host, and half are other hosts.
      const rule = i === 0 ? measured : i % 2 ? { host: "localhost", path: `/app${i}` } : { host: `app${i}.test` };
      const targets = [{ task: `task${i}`, node: "node", published: { address: "127.0.0.1", port: site.backendPort } }];
      const entry: ServiceRoutes = {
        service: `bench_${i}`,
        stack: "bench",
        generation: store.connection.generation,
        release: 1,
        expected: false,
        holdTimeoutMs: 60_000,
        ports: [],
        routes: [{ ...HttpRoute.parse({ ...rule, target: 80 }), targets }],
      };
      transaction.put(routes, entry.service, entry);
    }
  });
  store.close();
  const env = {
    BATON_DATA_DIR: dataDir,
    BATON_REDIS_URL: redisUrl,
    BATON_HTTP_PORT: `${http}`,
    BATON_HTTPS_PORT: `${https}`,
  };
  return new Group([process.execPath, program, "serve", "edge"], join(dataDir, "edge.log"), env);
}
