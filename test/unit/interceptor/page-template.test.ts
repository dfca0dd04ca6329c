import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { Template } from "../../../services/interceptor/proxy/waiting-page/template.ts";
import { seeded } from "../../support/seeded.ts";

test("any text stays text in a waiting page, and is not searched for placeholders again", async () => {
  const template = Template.parse(Buffer.from("{{name}}\n{{title}}\n{{status}}\n{{usualWait}}\n{{steps}}"))!;
  const hostile = fc.string({
    unit: fc.constantFrom("<", ">", "&", '"', "'", "&#60;", "{{name}}", "$&", "é"),
  });
  await fc.assert(
    fc.property(hostile, (text) => {
      const steps = [{ name: text, state: "Ready" as const }];
      const parts = template.render({ name: text, state: "waking", status: text, usualWait: text, steps }, 5);
      const page = Buffer.concat(parts)
        .toString()
        .replace('<li class="ready"><b>', "")
        .replace("</b> <span>Ready</span></li>", "");
      expect(page).not.toMatch(/[<>"']|&(?!#\d+;)/);
      const decoded = page.replaceAll(/&#(\d+);/g, (_, code) => String.fromCharCode(Number(code)));
      expect(decoded.split("\n")).toEqual([text, `${text} is waking up`, text, text, text]);
    }),
    seeded(1, 200),
  );
});
