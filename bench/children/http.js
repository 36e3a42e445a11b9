// One handler: behind the adapter if there is an orchestrator, and otherwise imported statically.
import { once } from 'node:events';
import http from 'node:http';
import { pathToFileURL } from 'node:url';
import { connect, httpHandler } from '../../dist/src/agent/joined.js';
import { answer, given } from '../support.js';

const { file, url, token } = given();
const agent = url && (await connect({ url, token }));
const handler = agent ? httpHandler(agent, 'http') : (await import(pathToFileURL(file))).default;
const server = http.createServer(handler);
await once(server.listen(0, '127.0.0.1'), 'listening');
answer(server.address().port);
