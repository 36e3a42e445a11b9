import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';

/**
 * A TCP relay on loopback. It carries `rate` bytes a second each way, after `delayMs`, and both can be changed.
 * `cutAt` ends the connection once, when that many bytes have passed. While `stopped`, nothing passes.
 */
export async function slowLink(url, options = {}) {
  const sockets = new Set();
  const link = { rate: Infinity, delayMs: 0, cutAt: Infinity, bytes: 0, connections: 0, ...options };
  const cut = () => sockets.forEach((socket) => socket.destroy());
  const carry = async (from, to) => {
    let delivered;
    let freeAt = 0;
    for await (const chunk of from) {
      while (link.stopped && !from.destroyed) await sleep(10);
      if ((link.bytes += chunk.length) >= link.cutAt) {
        link.cutAt = Infinity;
        return cut();
      }
      freeAt = Math.max(freeAt, performance.now() - 20) + (chunk.length / link.rate) * 1000;
      if (freeAt > performance.now()) await sleep(freeAt - performance.now());
      delivered = Promise.all([delivered, link.delayMs && sleep(link.delayMs)]).then(() => to.write(chunk));
    }
    await delivered;
  };
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: '127.0.0.1', port: new URL(url).port, noDelay: true });
    link.connections++;
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.on('error', () => {}));
      void carry(from, to)
        .catch(() => {})
        .then(() => to.end());
    }
  });
  onTestFinished(() => (cut(), void server.close()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(link, { url: `ws://127.0.0.1:${server.address().port}` });
}
