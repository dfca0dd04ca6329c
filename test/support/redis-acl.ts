import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../tools/sandbox/layout.ts";

/** The ACLs come from the manual, so that what it tells users is what is tested. */
function documented(user: string, password: string): string[] {
  const manual = readFileSync(join(ROOT, "docs/redis.md"), "utf8");
  const [, rules = ""] = new RegExp(`^ACL SETUSER ${user} (.*)$`, "m").exec(manual)!;
  return rules.split(" ").map((rule) => (rule === ">PASSWORD" ? `>${password}` : rule));
}

/** The user's name, then its rules. */
export function shardAcl(shard: string, password: string): string[] {
  return [shard, ...documented("team-a", password).map((rule) => rule.replace("team-a", shard))];
}

export function sentinelAcl(password: string): string[] {
  return ["shardgate", ...documented("shardgate", password)];
}
