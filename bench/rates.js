import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { now } from './support.js';

/** 32 keep-alive connections on bare sockets, so that the client costs less than the server. */
export async function requestsPerSecond(port, ms) {
  const request = Buffer.from('GET /quote HTTP/1.1\r\nhost: bench\r\n\r\n');
  const sockets = Array.from({ length: 32 }, () => net.connect(port, '127.0.0.1'));
  await Promise.all(sockets.map((socket) => once(socket, 'connect')));
  let answered = 0;
  const from = now();
  for (const socket of sockets) {
    socket.on('data', (reply) => (reply[9] === 0x32 && answered++, socket.write(request))).write(request);
  }
  await sleep(ms);
  for (const socket of sockets) socket.destroy();
  return (answered / (now() - from)) * 1000;
}

/** 32 clients that open a connection for each request. */
export async function connectionsPerSecond(port, ms) {
  const request = Buffer.from('GET /quote HTTP/1.1\r\nhost: bench\r\nconnection: close\r\n\r\n');
  let answered = 0;
  const from = now();
  const clients = Array.from({ length: 32 }, async () => {
    while (now() - from < ms) {
      const socket = net.connect(port, '127.0.0.1');
      socket.once('data', (reply) => reply[9] === 0x32 && answered++).write(request);
      await once(socket, 'close');
    }
  });
  await Promise.all(clients);
  return (answered / (now() - from)) * 1000;
}
