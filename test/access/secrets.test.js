import { inspect } from 'node:util';
import pino from 'pino';
import { expect, test } from 'vitest';
import { connect } from '../../src/agent/index.js';
import { connectClient, createOrchestrator } from '../../src/index.js';
import { openStore } from '../../src/store/open.js';
import { folder } from '../support/folder.js';
import { certificates, skipTls } from './certificates.js';
import { failureOf, logic, relay, start } from './support.js';

const deeply = (value) =>
  inspect(value, { depth: Infinity, showHidden: true, maxArrayLength: null, maxStringLength: null });

/** The ways in which secret bytes would show in text. */
function spellings(bytes) {
  const hex = bytes.toString('hex');
  return [
    bytes.toString('base64url'),
    bytes.toString('base64'),
    hex,
    hex.match(/../g).join(' '),
    bytes.join(),
  ];
}

const secretsOf = (token) => spellings(Buffer.from(token.split('.').at(-1), 'base64url'));

function expectNone(secrets, places) {
  for (const [place, text] of Object.entries(places)) {
    expect(text.length, place).toBeGreaterThan(0);
    const tight = text.replace(/,\s+/g, ',');
    expect(
      secrets.filter((secret) => tight.includes(secret)),
      place,
    ).toEqual([]);
  }
}

test('tokens, keys and call arguments show in no log, error, event or inspection', async () => {
  const dataDir = folder();
  const [log, events, errors] = [[], [], []];
  const logger = pino({ level: 'trace' }, { write: (line) => log.push(line) });
  // Rendered as they happen: what an event refers to may be gone by the end.
  const observe = ({ event, snapshot }) =>
    events.push(deeply([event, snapshot?.context, snapshot?.input, snapshot?.output]));
  const { orchestrator, url, shop, token, client, target } = await start({
    dataDir,
    logger,
    inspect: observe,
  });
  const wire = await relay(url);
  const tokens = [await token('operator'), await token('agent')];
  const remote = await client({ url: wire.url, token: tokens[0] });
  const agent = await target({ url: wire.url, token: tokens[1], logger, inspect: observe, name: 'web' });
  const local = await shop.attach();
  const far = remote.registry('shop');
  await far.subscribe((event) => events.push(deeply(event)));
  tokens.push(await remote.createToken({ role: 'viewer' }));

  const argument = 'card-4111-1111-1111';
  await far.push(logic(1, { 'pay.js': 'export const pay = () => { throw new Error("declined"); };' }));
  const pending = far.call('pay', 'pay', [argument], { target: 'web' });
  const objects = [deeply([orchestrator, shop, remote, far, agent, local, agent.module('main'), pending])];
  const stranger = await start();
  const failures = [
    () => pending,
    () => shop.call('pay', 'pay', [argument]),
    () => far.call('pay', 'absent', [argument]),
    () => far.call('pay', 'pay', [{ argument, bad: 1n }]),
    () =>
      remote.request('call', { registry: 'shop', module: 'pay', export: 'pay', args: argument, options: {} }),
    () => connect({ url: stranger.url, token: tokens[1], logger }),
    () => connect({ url, token: tokens[0], logger }),
    () => connect({ url, token: `${tokens[1]}x` }),
    () => connect({ url: tokens[1], token: url }),
    () => connectClient({ url: `${url}?token=${tokens[0]}`, token: tokens[0] }),
    () => connectClient({ url: orchestrator.inspectorUrl, token: tokens[0] }),
    () => remote.revokeToken(tokens[2]).then(() => remote.revokeToken(tokens[2])),
    () => connectClient({ url, token: tokens[2] }),
  ];
  for (const fail of failures) errors.push(deeply(await failureOf(fail())));
  objects.push(deeply([await far.status(), await far.history(), await remote.listTokens(), agent.status()]));
  objects.push(JSON.stringify([orchestrator, remote, far, agent]));
  tokens.push(orchestrator.inspectorUrl.split('=')[1]);
  await orchestrator.close();

  const store = await openStore({ dataDir });
  const keys = [...spellings(Buffer.from(store.identity.keySeed)), ...tokens.flatMap(secretsOf)];
  await store.close();
  const places = { log: log.join(), events: events.join(), errors: errors.join(), objects: objects.join() };
  expectNone([...keys, argument], places);
  const frames = Buffer.concat(wire.seen.map(({ frame }) => frame));
  expectNone(keys, { wire: frames.toString('latin1'), 'wire bytes': frames.toString('hex') });
  expect(frames.includes(argument)).toBe(true);
});

test.skipIf(skipTls)("a TLS key and a database's password show in no error or inspection", async () => {
  const { ca, cert, key } = certificates();
  const { orchestrator, client, target } = await start({ tls: { cert, key } });
  const tls = { ca, cert, key };
  const mismatched = await failureOf(
    createOrchestrator({ store: 'memory', port: 0, tls: { cert: ca, key } }),
  );
  const mistyped = await failureOf(createOrchestrator({ store: 'postgress://app:hunter2@127.0.0.1/app' }));
  expectNone([key.split('\n')[1], 'hunter2'], {
    objects: deeply([orchestrator, await client({ tls }), await target({ tls })]),
    errors: deeply([mismatched, mistyped]),
  });
});
