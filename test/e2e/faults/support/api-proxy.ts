/** Runs inside the sandbox, between the shards and the API server, and misbehaves on request. */
import { readFileSync } from "node:fs";
import { createServer as createPlainServer, type IncomingMessage, type ServerResponse } from "node:http";
import { Agent, createServer, request } from "node:https";
import { API_SERVER_IP, NODE_IP } from "../../../../tools/sandbox/layout.ts";

const [certFile, keyFile, port, controlPort] = process.argv.slice(2);
const cert = readFileSync(certFile!);
const agent = new Agent({ ca: cert, keepAlive: true });
const watches = new Map<ServerResponse, IncomingMessage>();
let throttling = false;
let requests = 0;

const server = createServer(
  { cert, key: readFileSync(keyFile!), keepAliveTimeout: 0 },
  (incoming, response) => {
    const { method, url: path = "", headers } = incoming;
    requests++;
    if (throttling) {
      const status = { kind: "Status", code: 429, reason: "TooManyRequests", message: "Too many requests" };
      return void response.writeHead(429, { "retry-after": "1" }).end(JSON.stringify(status));
    }
    const outgoing = request({ host: API_SERVER_IP, method, path, headers, agent }, (answer) => {
      response.writeHead(answer.statusCode!, answer.headers).flushHeaders();
      answer.on("error", () => response.destroy()).pipe(response);
      if (path.includes("watch=true")) watches.set(response, answer);
    });
    response.on("close", () => (watches.delete(response), response.writableFinished || outgoing.destroy()));
    incoming.pipe(outgoing.on("error", () => response.destroy()));
  },
).listen(Number(port), API_SERVER_IP);

function takeWatches(matching: string): ServerResponse[] {
  const taken = [...watches].filter(([response]) => response.req.url!.includes(matching));
  for (const [response, answer] of taken) {
    watches.delete(response);
    answer.unpipe(response).resume();
  }
  return taken.map(([response]) => response);
}

const commands: Record<string, (argument: string) => unknown> = {
  requests: () => requests,
  throttle: () => {
    throttling = true;
    return takeWatches("").map((watch) => watch.end()).length;
  },
  relent: () => (throttling = false),
  expire: () => {
    const gone = {
      type: "ERROR",
      object: { code: 410, reason: "Expired", message: "too old resource version" },
    };
    return takeWatches("").map((watch) => watch.end(`${JSON.stringify(gone)}\n`)).length;
  },
  silence: (resource) => takeWatches(resource).length,
  leave: () => (server.close().closeAllConnections(), true),
  return: () => (server.listen(Number(port), API_SERVER_IP), true),
};

createPlainServer(({ url = "" }, response) => {
  const [, command = "", argument = ""] = url.split("/");
  response.end(JSON.stringify(commands[command]!(argument)));
}).listen(Number(controlPort), NODE_IP, () => console.log("listening"));
