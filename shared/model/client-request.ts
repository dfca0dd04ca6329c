/** Who sent a request. All of it is the client's own text, so it is cut short and made printable before it is kept. */

export interface ClientRequest {
  readonly method: string;
  /** Without its query, which often holds secrets. */
  readonly path: string;
  /** Empty if the client sent none. */
  readonly userAgent: string;
  readonly address: string;
}

const MAX_LENGTHS = { method: 16, path: 120, userAgent: 160, address: 45 };

/** Doing this twice changes nothing, so each process that receives a ClientRequest does it again. */
export function sanitizeRequest({ method, path, userAgent, address }: ClientRequest): ClientRequest {
  return {
    method: printable(method, MAX_LENGTHS.method),
    path: printable(path.split(/[?#]/, 1)[0] ?? "", MAX_LENGTHS.path),
    userAgent: printable(userAgent, MAX_LENGTHS.userAgent),
    address: printable(address, MAX_LENGTHS.address),
  };
}

/** Such as `GET /cart from 203.0.113.7 ("curl/8.5.0")`. */
export function describeRequest(request: ClientRequest): string {
  const { method, path, userAgent, address } = sanitizeRequest(request);
  return `${method} ${path} from ${address} (${userAgent ? JSON.stringify(userAgent) : "no user agent"})`;
}

/** Keeps only printable ASCII, which no terminal takes for a command and no text direction can reorder. */
function printable(text: string, maxLength: number): string {
  const cut = text.length > maxLength ? `${text.slice(0, maxLength - 3)}...` : text;
  return cut.replaceAll(/[^ -~]/g, "_");
}
