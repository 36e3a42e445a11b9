import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { ask, startTool, titles } from '../tools/index.js';
import { ALL } from '../workload.js';

/** 16 clients and 20 idle connections, through 8 swaps of every module. The entry imports `b` lazily. */
export async function load({ only = Object.keys(titles) }) {
  const results = {};
  for (const name of only) {
    const tool = await startTool(name, { language: 'js', lazy: true });
    const counts = { calls: 0, failed: 0, torn: 0, dropped: 0 };
    const held = Array.from({ length: 20 }, () => net.connect(tool.port, '127.0.0.1').on('error', () => {}));
    await Promise.all(held.map((socket) => once(socket.resume(), 'connect')));
    const agent = new http.Agent({ keepAlive: true });
    let swapping = true;
    const clients = Array.from({ length: 16 }, async () => {
      for (; swapping; counts.calls++) {
        const reply = await ask(tool.port, agent, 20);
        if (reply) counts.torn += Number(reply.a !== reply.b);
        else await (counts.failed++, sleep(20));
        // Node's server drops a connection that has not begun a request within a minute.
        if (counts.calls % 100 === 0)
          for (const socket of held) socket.write('HEAD /0 HTTP/1.1\r\nhost: x\r\n\r\n');
      }
    });
    for (let swap = 0; swap < 8; swap++) await sleep(300).then(() => tool.save(ALL));
    swapping = false;
    await Promise.all(clients);
    results[name] = { ...counts, dropped: held.filter((socket) => socket.destroyed).length };
    for (const connection of [agent, ...held]) connection.destroy();
    await tool.stop();
  }
  return results;
}
