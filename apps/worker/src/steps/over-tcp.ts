const socketChecks = [
  { program: "pg_isready", flag: "--host=127.0.0.1", unless: /\s(-h|--host)/ },
  { program: "mysqladmin", flag: "--protocol=tcp", unless: /\s--(protocol|socket|\S*defaults)/ },
  { program: "mariadb-admin", flag: "--protocol=tcp", unless: /\s--(protocol|socket|\S*defaults)/ },
];

/**
 * On its first start, a database image runs a temporary server on a unix socket, and the usual health check passes
 * against that. Baton probes often enough to hit it, so its own probes go over TCP. Docker's run as written.
 */
export function overTcp(test: string[]): string[] {
  const text = test.join(" ");
  const check = socketChecks.find(({ program, unless }) => text.includes(program) && !unless.test(text));
  if (!check) return test;
  const { program, flag } = check;
  const [form, first = "", ...rest] = test;
  if (form === "CMD" && first.split("/").at(-1) === program) return [form, first, flag, ...rest];
  return test.map((word) => word.replace(new RegExp(`(^|[\\s/])${program}(?=\\s|$)`), `$& ${flag}`));
}
