import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { messageOf, RootswapError } from '../model/errors.js';
import { inspectorRoute } from './inspector.js';
import { resolveServerSettings } from './options.js';
import { BrowserGuard } from './origin.js';
import { replyText, securityHeaders } from './replies.js';

/** Serves the page and one recording on loopback. A recording holds source, so its path cannot be guessed. */
export async function serveRecording(text: string, port: number): Promise<{ url: string; close(): void }> {
  const guard = new BrowserGuard(resolveServerSettings({ port }));
  const secret = randomBytes(16).toString('base64url');
  const server = createServer((request, response) => {
    for (const [name, value] of Object.entries(securityHeaders)) response.setHeader(name, value);
    const path = request.url!.split('?', 1)[0]!;
    const refusal = guard.checkHost(request);
    if (refusal) replyText(response, 403, `Refused: ${refusal}.`);
    else if (inspectorRoute.matches(path)) void inspectorRoute.answer({ request, response, path });
    else if (path !== `/recordings/${secret}`) replyText(response, 404, 'Not found.');
    else response.writeHead(200, { 'content-type': 'application/json' }).end(text);
  });
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((error: unknown) => {
    throw new RootswapError('listen-failed', 'start', `Cannot listen on port ${port}: ${messageOf(error)}`);
  });
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/#recording=${secret}`,
    close: () => server.close().closeAllConnections(),
  };
}
