// npx rootswap dev examples/chat/logic -- node examples/chat/server.js
import http from 'node:http';
import { connect, httpHandler, socketHandler } from 'rootswap/agent';
import { WebSocketServer } from 'ws';

const agent = await connect();

const server = http.createServer(httpHandler(agent, 'chat', { export: 'page' }));
new WebSocketServer({ server, maxPayload: 4096 }).on('connection', socketHandler(agent, 'chat'));

server.listen(process.env.PORT ?? 3000, '127.0.0.1', () => {
  console.log(`http://127.0.0.1:${server.address().port}`);
});
