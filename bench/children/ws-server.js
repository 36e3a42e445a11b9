import { once } from 'node:events';
import { WebSocketServer } from 'ws';
import { answer, now } from '../support.js';

const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
await once(server, 'listening');
const message = Buffer.alloc(300);
let echoed;
server.on('connection', (socket) => socket.on('message', () => echoed()));

const roundTrip = () =>
  new Promise((resolve) => {
    let left = server.clients.size;
    echoed = () => --left === 0 && resolve();
    for (const socket of server.clients) socket.send(message);
  });

answer(`ws://127.0.0.1:${server.address().port}`, {
  async twoRoundTrips() {
    const from = now();
    await roundTrip();
    await roundTrip();
    return now() - from;
  },
});
