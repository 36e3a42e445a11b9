// npx rootswap dev examples/api/logic -- node examples/api/server.js
import express from 'express';
import { connect, httpHandler } from 'rootswap/agent';

const agent = await connect();

const app = express();
app.use(express.json());
app.use(httpHandler(agent, 'routes'));

const server = app.listen(process.env.PORT ?? 3000, '127.0.0.1', (error) => {
  if (error) throw error;
  console.log(`http://127.0.0.1:${server.address().port}`);
});
