// npx rootswap dev examples/game/logic -- node examples/game/server.js
import http from 'node:http';
import { connect, httpHandler, socketHandler } from 'rootswap/agent';
import { WebSocketServer } from 'ws';

const agent = await connect();

const server = http.createServer(httpHandler(agent, 'game', { export: 'page' }));
new WebSocketServer({ server, maxPayload: 256 }).on('connection', socketHandler(agent, 'game'));

server.listen(process.env.PORT ?? 3000, '127.0.0.1', () => {
  console.log(`http://127.0.0.1:${server.address().port}`);
});
