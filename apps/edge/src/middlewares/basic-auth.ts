import type { BasicAuth } from "@baton/core";
import { answerTo } from "../http/answers.ts";
import { fieldValue, withoutFields } from "../http/message.ts";
import { Passwords } from "../routing/passwords.ts";
import { asFieldValue, looseName } from "./fields.ts";
import type { Stage } from "./pipeline.ts";

/** `users` is undefined if the file cannot be read. */
export function basicAuthStage({ realm, removeHeader, userHeader }: BasicAuth, users: Buffer | undefined): Stage {
  if (!users) return ({ exchange }) => exchange.onRefused("not-ready");
  const passwords = Passwords.of(users);
  const challenge = answerTo("unauthorized", ["WWW-Authenticate", `Basic realm=${JSON.stringify(realm)}`]);
  const forged = userHeader && looseName(userHeader);
  return (pipeline) => {
    const { request, exchange } = pipeline;
    const check = passwords.check(fieldValue(request.fields, "authorization"));
    if (check === "busy") return exchange.onRefused("too-many-logins");
    void check.then((user) => {
      if (user === undefined) return exchange.answer(challenge);
      request.fields = withoutFields(
        request.fields,
        (name) => looseName(name) === forged || (name === "authorization" && removeHeader === true),
      );
      if (userHeader) request.fields.push(userHeader, asFieldValue(user));
      return pipeline.next();
    });
  };
}
