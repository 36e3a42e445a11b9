import { connect as connectSocket } from 'node:net';
import { type ClientOptions, WebSocket } from 'ws';
import { clip, messageOf, RootswapError } from '../model/errors.js';
import { defaultLimits } from '../model/limits.js';
import { checkOptions, invalidOption } from '../model/options.js';
import { nextSlice, sliceMs } from '../model/slices.js';
import type { Dial, Socket, SocketListener } from './socket.js';
import { holdsToken } from './token.js';

/** How the dialling side sets up TLS. Certificates and keys are PEM text, not paths. */
export interface DialTls {
  /** The authorities to trust. Default: Node's own. */
  ca?: string | Buffer | (string | Buffer)[] | undefined;
  /** A client certificate and its key, for an orchestrator or proxy that asks for one. */
  cert?: string | Buffer | undefined;
  key?: string | Buffer | undefined;
  /** The name that the certificate must carry. Default: the address's host. */
  servername?: string | undefined;
}

/** How long a closing socket may take to deliver what was sent. */
const closeMs = 1000;
const largeFrameBytes = 16 * 1024;
const frameTooLarge = 1009;
const unixPrefix = /^(ws\+)?unix:(\/\/(?=\/))?/i;

export const unixAddress = (path: string): string => `unix:${path.replace(/[%,]/g, encodeURIComponent)}`;

function parseAddress(text: string): string {
  // An address is repeated in errors and logs, so one that may hold a secret is refused without repeating it.
  if (holdsToken(text)) throw invalidOption('url holds a token. Pass that as `token`.', 'connect');
  if (unixPrefix.test(text)) {
    const path = text.replace(unixPrefix, '').replace(/%25|%2C/gi, decodeURIComponent);
    if (path === '' || path.includes('\0'))
      throw invalidOption('url names no path after "unix:".', 'connect');
    return unixAddress(path);
  }
  if (/[@?#]/.test(text)) {
    throw invalidOption('url cannot have a user name, a password, a query or a fragment.', 'connect');
  }
  if (!/^(ws|http)s?:\/\//i.test(text) || !URL.canParse(text)) {
    throw invalidOption(
      `url must look like ws://host:port, wss://host/path or unix:/path, not ${JSON.stringify(clip(text, 100))}.`,
      'connect',
    );
  }
  const { protocol, host, pathname } = new URL(text);
  return `${protocol.replace('http', 'ws')}//${host}${pathname === '/' ? '' : pathname}`;
}

/** Checks one address, a list, or a list written with commas, and gives each its usual spelling. */
export function parseAddresses(url: string | readonly string[]): string[] {
  const given: unknown[] = [url ?? []]
    .flat()
    .map((item: unknown) => (item instanceof URL ? item.href : item));
  if (!given.every((item) => typeof item === 'string')) {
    throw invalidOption('url must be a string or a list of strings.', 'connect');
  }
  const texts = given.flatMap((item) => item.split(',').map((text) => text.trim())).filter(Boolean);
  if (texts.length === 0) {
    throw invalidOption("The orchestrator's address is needed: pass `url` or set ROOTSWAP_URL.", 'connect');
  }
  return [...new Set(texts.map(parseAddress))];
}

/** Catches a path given where the contents are expected, which TLS would ignore without a word. */
export function checkPem(option: string, value: unknown): void {
  for (const item of [value ?? []].flat()) {
    if ((typeof item === 'string' || Buffer.isBuffer(item)) && item.includes('-----BEGIN ')) continue;
    throw invalidOption(`${option} must be PEM text: the file's contents, not its path.`, 'start');
  }
}

/**
 * Node reads up to 2 MB from a socket in one turn of the event loop, and a target checks code as it arrives. So
 * reading stops for a turn once large frames have taken a slice of time. Call this after the listener is added.
 */
function readInSlices(ws: WebSocket): void {
  let leftMs = sliceMs;
  let begunAt = 0;
  ws.prependListener('message', ({ length }: Buffer) => {
    if (length >= largeFrameBytes) begunAt = performance.now();
  });
  ws.on('message', ({ length }: Buffer) => {
    if (length < largeFrameBytes || (leftMs -= performance.now() - begunAt) > 0 || ws.isPaused) return;
    ws.pause();
    void nextSlice().then((allowedMs) => {
      leftMs = allowedMs;
      ws.resume();
    });
  });
}

/** @internal An open `ws` socket as a Socket. */
export function adaptWebSocket(ws: WebSocket): Socket {
  let listener: SocketListener | undefined;
  let early: Uint8Array[] = [];
  let ended: string | undefined;
  let closed = false;

  const close = (): void => {
    if (closed) return;
    closed = true;
    early = [];
    if (ws.readyState === WebSocket.CLOSED) return;
    const timer = setTimeout(() => ws.terminate(), closeMs);
    ws.once('close', () => clearTimeout(timer));
    ws.close(1000);
  };
  const end = (reason: string): void => {
    ended ??= reason;
    if (closed || !listener) return;
    close();
    listener.close(ended);
  };

  ws.on('message', (data: Buffer) => {
    if (closed) return;
    if (listener) listener.frame(data);
    else early.push(data);
  });
  ws.on('error', (error) => end(messageOf(error)));
  ws.on('close', (code) => {
    end(code === frameTooLarge ? 'a frame was larger than the other side takes' : 'the connection was lost');
  });

  return {
    send(frame) {
      if (ws.readyState === WebSocket.OPEN) ws.send(frame);
    },
    close,
    get bufferedBytes() {
      return ws.bufferedAmount;
    },
    listen(given) {
      queueMicrotask(() => {
        listener = given;
        for (const frame of early.splice(0)) if (!closed) given.frame(frame);
        if (ended !== undefined) end(ended);
      });
    },
  };
}

function whyUnreachable(error: Error): string {
  // With several IP addresses for one name, Node reports an AggregateError that has no message.
  const cause: NodeJS.ErrnoException = error instanceof AggregateError ? error.errors[0] : error;
  if (cause.code === 'ECONNREFUSED' || cause.code === 'ENOENT')
    return `nothing listens there (${cause.code})`;
  if (cause.code === 'EPROTO') return 'it does not speak TLS; try ws://';
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(cause.code ?? '')) {
    return `its certificate is not trusted (${cause.code}); give its authority as tls.ca`;
  }
  return clip(messageOf(cause), 300);
}

/** Dials the addresses that `parseAddresses` gives. */
export function websocketDial({ tls = {} }: { tls?: DialTls | undefined } = {}): Dial {
  checkOptions('tls', tls, ['ca', 'cert', 'key', 'servername'], 'connect');
  for (const option of ['ca', 'cert', 'key'] as const) checkPem(`tls.${option}`, tls[option]);

  return (address, signal) =>
    new Promise((resolve, reject) => {
      const fail = (why: string): void => {
        signal.removeEventListener('abort', giveUp);
        reject(new RootswapError('unreachable', 'connect', `Cannot reach ${address}: ${why}.`));
      };
      const giveUp = (): void => {
        fail('it did not answer in time');
        ws.terminate();
      };
      if (signal.aborted) return fail('it did not answer in time');

      const options: ClientOptions = {
        ...tls,
        perMessageDeflate: false,
        maxPayload: defaultLimits.frameBytes,
      };
      const path = unixPrefix.test(address) && decodeURIComponent(address.replace(unixPrefix, ''));
      if (path) options.createConnection = () => connectSocket({ path });
      let ws: WebSocket;
      try {
        ws = new WebSocket(path ? 'ws://localhost' : address, options);
      } catch (error) {
        return fail(messageOf(error));
      }
      signal.addEventListener('abort', giveUp);
      ws.on('error', (error) => fail(whyUnreachable(error)));
      ws.once('unexpected-response', (_request, { statusCode, headers }) => {
        const why =
          headers['rootswap-refusal'] ?? 'check the path, and that a proxy passes WebSocket upgrades';
        fail(`it answered HTTP ${statusCode}; ${clip(String(why), 300)}`);
        ws.terminate();
      });
      ws.once('open', () => {
        signal.removeEventListener('abort', giveUp);
        resolve(adaptWebSocket(ws));
        readInSlices(ws);
      });
    });
}
