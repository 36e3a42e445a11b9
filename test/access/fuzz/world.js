import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import { build } from 'rootswap';
import { connect } from 'rootswap/agent';
import { Authenticator } from '../../../dist/src/orchestrator/access/authenticator.js';
import { OrchestratorCore } from '../../../dist/src/orchestrator/core.js';
import { resolveSettings } from '../../../dist/src/orchestrator/settings.js';
import { decode } from '../../../dist/src/protocol/frames.js';
import { socketPair } from '../../../dist/src/protocol/socket.js';
import { LostUploads } from '../../../dist/src/server/lost-uploads.js';
import { serveClient } from '../../../dist/src/server/session.js';
import { Tickets } from '../../../dist/src/server/tickets.js';
import { openStore } from '../../../dist/src/store/open.js';

export function read(frame) {
  const { json, payload } = decode(Buffer.from(frame).subarray(1), Infinity);
  return { message: json, payload };
}

/** Time moves only when it is told to, so back-off costs nothing and a busy machine changes nothing. */
function manualClock() {
  const timers = new Set();
  let now = 0;
  return {
    now: () => now,
    wall: () => 1.8e12 + now,
    setTimeout(run, ms) {
      const timer = { run, at: now + ms };
      timers.add(timer);
      return timer;
    },
    clearTimeout: (timer) => timers.delete(timer),
    advance(ms) {
      now += ms;
      for (const timer of [...timers]) if (timer.at <= now && timers.delete(timer)) timer.run();
    },
  };
}

async function bundles(...versions) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'rootswap-fuzz-'));
  const built = {};
  for (const version of versions) {
    fs.writeFileSync(path.join(dir, 'main.js'), `export const version = () => '${version}';`);
    built[version] = await build(dir);
  }
  fs.rmSync(dir, { recursive: true });
  return built;
}

/**
 * The real orchestrator and agent, joined by sockets in memory, on the generation `live`. `corpus` is what they
 * said on the way there: two pushes, one of them under a barrier, a call, and a candidate that was discarded.
 */
export async function createWorld() {
  const clock = manualClock();
  const errors = [];
  const ignore = () => {};
  // A spoilt code reads as `internal` too, but only on a failure of the corpus, which says 'no'.
  const note = (fields, text) => void (fields.code === 'internal' && text !== 'no' && errors.push(text));
  const logger = {
    debug: note,
    info: ignore,
    warn: note,
    error: (_, text) => errors.push(text),
    child: () => logger,
  };
  const store = await openStore({ store: 'memory' });
  const host = await OrchestratorCore.open({ store, settings: resolveSettings({}), clock, logger });
  const door = new Authenticator(host, {
    serveClient: (channel, caller) => serveClient(channel, caller, services),
  });
  const services = {
    orchestrator: host,
    tokens: door.tokens,
    tickets: new Tickets(door.tokens, clock),
    lostUploads: new LostUploads(),
  };
  const shop = host.registry('shop');
  const tokens = {};
  for (const role of ['agent', 'viewer', 'operator']) tokens[role] = await door.tokens.create({ role });

  async function until(what, condition) {
    for (let turns = 1; !condition(); turns++) {
      assert(turns < 200_000, `A hang: gave up waiting until ${what}.`);
      await turn();
      if (turns % 8 === 0) clock.advance(20);
    }
  }

  async function settle(what, promise) {
    let settled = false;
    const watched = promise.finally(() => (settled = true));
    watched.catch(ignore);
    await until(what, () => settled);
    return watched;
  }

  function open() {
    const [near, far] = socketPair();
    void door.accept(far);
    return near;
  }

  /** An agent whose current socket is `tap.link`, and whose every message passes `tap.onMessage`. */
  async function target(name, tap = {}) {
    const dial = async () => {
      const socket = open();
      const link = (tap.link = { closed: false, cut: () => (socket.close(), link.listener.close('cut')) });
      return {
        bufferedBytes: 0,
        send: (frame) => (tap.onMessage?.('up', frame), socket.send(frame)),
        close: () => ((link.closed = true), socket.close()),
        listen(listener) {
          link.listener = listener;
          const frame = (bytes) => (tap.onMessage?.('down', bytes), listener.frame(bytes));
          socket.listen({ frame, close: listener.close });
        },
      };
    };
    const options = { url: 'unix:fuzz', token: tokens.agent, registry: 'shop', name, dial, clock, logger };
    return settle(`${name} connects`, connect(options));
  }

  const built = await bundles('old', 'live', 'discarded', 'next');
  const corpus = { up: [], down: [] };
  const tap = { onMessage: (direction, frame) => corpus[direction].push(read(frame)) };
  const honest = await target('honest', tap);
  await shop.push(built.old);
  const { generation } = await shop.push(built.live, { barrier: true });
  await shop.call('main', 'version');
  await shop.discard(await shop.prepare(built.discarded));
  await until('a heartbeat passes', () => corpus.up.some(({ message }) => message.type === 'ping'));
  tap.onMessage = undefined;

  return {
    clock,
    host,
    shop,
    tokens,
    built,
    corpus,
    generation,
    honest,
    errors,
    open,
    target,
    until,
    settle,
  };
}
