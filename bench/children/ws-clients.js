import { once } from 'node:events';
import { WebSocket } from 'ws';
import { answer, given } from '../support.js';

const { url, count } = given();
for (let opened = 0; opened < count; opened++) {
  const socket = new WebSocket(url).on('message', (data) => socket.send(data));
  await once(socket, 'open');
}
answer();
