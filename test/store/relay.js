import { once } from 'node:events';
import net from 'node:net';
import { onTestFinished } from 'vitest';

/** Stands between a store and its server. Where `stall(chunk)` says so, nothing more passes on that socket. */
export async function relayTo(postgres) {
  const sockets = new Set();
  const relay = { stall: () => false, sent: [], clients: 0 };
  const server = net.createServer((client) => {
    const upstream = net.connect(postgres.port, '127.0.0.1');
    let stalled = false;
    relay.clients++;
    for (const socket of [client, upstream]) sockets.add(socket.setNoDelay().on('error', () => {}));
    client.on('data', (chunk) => {
      if (stalled) return;
      relay.sent.push(chunk);
      // A number lets that many bytes through first.
      const verdict = relay.stall(chunk);
      stalled = verdict !== false;
      upstream.write(stalled ? chunk.subarray(0, verdict === true ? 0 : verdict) : chunk);
    });
    upstream.on('data', (chunk) => stalled || client.write(chunk));
    client.on('close', () => (relay.clients--, stalled || upstream.destroy()));
    upstream.on('close', () => stalled || client.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return Object.assign(relay, {
    url: postgres.url.replace(`:${postgres.port}/`, `:${server.address().port}/`),
  });
}
