import { expect, test } from "@jest/globals";
import { OpenRequests } from "../../../services/interceptor/control/open-requests.ts";

test("a route's open requests are those that have not left, in whatever order they leave", () => {
  const open = new OpenRequests();
  const requests = [0, 1, 2, 3].map((id) => ({ id, openIndex: -1, onRouteRemoved() {} }));
  for (const request of requests) open.add(request);
  const left = [1, 1, 2, 0, 3].map((id) => {
    open.delete(requests[id]!);
    return new Set(open.toArray().map((request: any) => request.id));
  });
  expect(left).toEqual([[0, 2, 3], [0, 2, 3], [0, 3], [3], []].map((ids) => new Set(ids)));
});
