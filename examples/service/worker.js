// All the host code that the service needs. `rootswap dev` tells connect() where to go.
import http from 'node:http';
import { connect, httpHandler } from 'rootswap/agent';

const agent = await connect();
await agent.ready;
const server = http.createServer(httpHandler(agent, 'app')).listen(process.env.PORT, '127.0.0.1');

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, async () => {
    server.close();
    await agent.close();
    process.exit();
  });
}
