import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { connect } from '../../src/agent/index.js';
import { connectClient, createOrchestrator } from '../../src/index.js';
import { systemRandom } from '../../src/model/clock.js';
import { Channel } from '../../src/protocol/channel.js';
import { ackFrame, decode, encode, lastFrame } from '../../src/protocol/frames.js';
import { introduce } from '../../src/protocol/handshake.js';
import { parseToken } from '../../src/protocol/token.js';
import { websocketDial } from '../../src/protocol/websocket.js';
import { folder } from '../support/folder.js';

export const source = (version) => `export const version = () => ${JSON.stringify(version)};
export const echo = (value) => value;`;

/** A folder whose `main.version()` returns `version`. */
export const logic = (version, files = {}) => folder({ 'main.js': source(version), ...files });

export const versionOn = (agent) => agent.module('main').version();

export const failureOf = (promise) =>
  promise.then(
    () => Promise.reject(new Error('It should have failed.')),
    (error) => error,
  );

export function closing(thing) {
  onTestFinished(() => thing.close());
  return thing;
}

/** A real orchestrator on loopback, and the means to connect to its registry `shop`. */
export async function start(options = {}) {
  const port = options.server || options.socket ? undefined : 0;
  const dataDir = options.dataDir ?? folder();
  const orchestrator = closing(await createOrchestrator({ port, dataDir, ...options }));
  const { url } = orchestrator;
  const token = (role, more) => orchestrator.createToken({ role, ...more });
  return {
    orchestrator,
    url,
    token,
    shop: orchestrator.registry('shop'),
    client: async (more = {}) =>
      closing(await connectClient({ url, ...more, token: more.token ?? (await token('operator')) })),
    target: async (more = {}) =>
      closing(await connect({ url, registry: 'shop', ...more, token: more.token ?? (await token('agent')) })),
  };
}

/** A WebSocket server of the test's own. Gives its address. */
export async function serveSockets(onConnection) {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  server.on('connection', (ws) => onConnection(ws.on('error', () => {})));
  onTestFinished(() => {
    for (const ws of server.clients) ws.terminate();
    server.close();
  });
  await once(server, 'listening');
  return `ws://127.0.0.1:${server.address().port}`;
}

export function read(frame) {
  const { json, payload } = decode(frame.subarray(1), Infinity);
  return { message: json, payload };
}

export const frameOf = (message, payload) => encode(message, payload && [payload])[0];

/**
 * Stands between a dialler and an orchestrator. `up` and `down` see each `{ message, payload }`, may change
 * it in place, and drop it by returning false. Both can be replaced while it runs.
 */
export async function relay(url, hooks = {}) {
  const links = new Set();
  const self = {
    ...hooks,
    upstream: url,
    seen: [],
    cut() {
      for (const { near } of links) near.terminate();
    },
    send(direction, message, payload) {
      for (const { near, far } of links) (direction === 'up' ? far : near).send(frameOf(message, payload));
    },
    /** Messages of one type, in the order they passed. */
    all: (type) => self.seen.filter(({ message }) => message.type === type),
  };
  self.url = await serveSockets((near) => {
    const link = { near, far: new WebSocket(self.upstream).on('error', () => {}) };
    links.add(link);
    const join = (direction, from, to) => {
      const pieces = [];
      from.on('close', () => (links.delete(link), to.close()));
      from.on('message', (frame) => {
        // Acknowledgements and the pieces of large messages pass as they are, and are only seen.
        if (frame[0] !== lastFrame) {
          if (to.readyState === WebSocket.OPEN) to.send(frame);
          if (frame[0] === ackFrame) return;
          const parts = (pieces[frame[0] >> 1] ??= []);
          parts.push(frame.subarray(1));
          if (frame[0] % 2 === 1) return;
          const whole = Buffer.concat([Buffer.of(lastFrame), ...parts.splice(0)]);
          return void self.seen.push({ direction, frame: whole, ...read(whole) });
        }
        const passing = { direction, frame, ...read(frame) };
        self.seen.push(passing);
        if (self[direction]?.(passing) === false || to.readyState !== WebSocket.OPEN) return;
        to.send(frameOf(passing.message, passing.payload));
      });
    };
    join('up', near, link.far);
    join('down', link.far, near);
  });
  return self;
}

/** A welcomed channel, to say what no agent or client would. `heard` fills with what arrives. */
export async function speak(url, text, registry) {
  const token = parseToken(text);
  const channel = closing(new Channel(await websocketDial()(url, new AbortController().signal)));
  const purpose = registry ? 'target' : 'client';
  const welcome = await introduce(channel, { token, purpose, registry, random: systemRandom });
  const heard = [];
  const ended = new Promise((close) => {
    const schema = { safeParse: (data) => ({ success: true, data }) };
    channel.listen({ schema, message: (message) => heard.push(message), close });
  });
  return { channel, welcome, token, heard, ended };
}
