import assert from 'node:assert/strict';
import { setImmediate as turn } from 'node:timers/promises';
import { systemRandom } from '../../../dist/src/model/clock.js';
import { Channel } from '../../../dist/src/protocol/channel.js';
import { introduce } from '../../../dist/src/protocol/handshake.js';
import { requestStatement } from '../../../dist/src/protocol/statements.js';
import { parseToken } from '../../../dist/src/protocol/token.js';
import { choose, frameOf, mutate } from './mutations.js';

const entries = (...messages) => messages.map((message) => ({ message }));
const failure = { code: 'evaluation-failed', phase: 'prepare', message: 'no' };
const anything = { safeParse: (data) => ({ success: true, data }) };

function requestsFor({ manifest, artifacts }) {
  const registry = 'shop';
  const [{ bytes }] = artifacts.values();
  const change = { set: manifest.modules, remove: [] };
  const bundle = {
    engine: manifest.engine,
    digest: manifest.digest,
    base: null,
    change,
    sizes: [bytes.length],
  };
  const options = { minTargets: 0 };
  return Object.entries({
    status: { registry },
    history: { registry, limit: 2 },
    subscribe: { registry },
    upload: { registry, sizes: bundle.sizes },
    preview: { registry, bundle, options },
    push: { registry, bundle, options },
    rollback: { registry, generation: 1, options },
    evict: { registry, target: 'honest' },
    'token.list': {},
  }).map(([method, params]) => ({ message: { method, params }, payload: bytes }));
}

/** Speaks to the orchestrator as a stranger, a target, a viewer, and a relay on an operator's connection. */
export async function fuzzOrchestrator(world, steps, count) {
  const { shop, honest, generation } = world;
  const fromAgent = [
    ...world.corpus.up.map(({ message }) => ({
      message: { ...message, ...(message.name && { name: 'fuzz', incarnation: 'fuzz' }) },
    })),
    ...entries(
      { type: 'need', turn: 1, modules: ['main.js'] },
      { type: 'refused', turn: 1, failure },
      { type: 'warning', failure },
      { type: 'leave' },
    ),
  ];
  const [hello] = fromAgent.filter(({ message }) => message.type === 'hello');
  const requests = requestsFor(world.built.discarded);
  const previews = requests.filter(({ message }) => /^(upload|preview)$/.test(message.method));
  const peers = {};
  let serial = 0;

  async function dial(role, step) {
    const peer = { channel: new Channel(world.open()) };
    if (role !== 'stranger') {
      const token = parseToken(world.tokens[role]);
      const as = role === 'agent' ? { purpose: 'target', registry: 'shop' } : { purpose: 'client' };
      const { session } = await introduce(peer.channel, { token, ...as, random: systemRandom });
      peer.sign = (id, body) => token.sign(requestStatement(session, id, body));
      if (role === 'agent' && step.other % 8 > 0) {
        // With no root it is offered a catch-up, so its messages meet a target in every state.
        const root = step.place % 4 ? null : { generation, digest: world.built.live.manifest.digest };
        peer.channel.send({ ...hello.message, root, incarnation: `fuzz ${serial >> 6}` });
        for (let turns = 0; turns < 3; turns++) await turn();
      }
    }
    const message = ({ type, turn, failure }) => {
      assert.notEqual(failure?.code, 'internal', failure?.message);
      count(`${role} heard ${type}`);
      peer.turn = turn ?? peer.turn;
    };
    const close = ({ code, message }) => void (code === 'internal' && world.errors.push(message));
    peer.channel.listen({ schema: anything, message, close });
    return peer;
  }

  function compose(role, peer, step, serial) {
    if (role === 'stranger' || role === 'agent') {
      const { message } = mutate(fromAgent, step, serial);
      if (peer.turn && 'turn' in message && step.other % 2) message.turn = peer.turn;
      return { message };
    }
    // An operator's own signature goes only on what cannot push.
    const genuine = role === 'viewer' || step.other % 2 === 0;
    const { message, payload } = mutate(role === 'operator' && genuine ? previews : requests, step, serial);
    const body = JSON.stringify(message);
    const request = {
      type: 'request',
      id: serial,
      body,
      signature: peer.sign(serial, genuine ? body : '{}'),
    };
    if (step.other % 16 === 3)
      return mutate(entries(request, { type: 'cancel', id: serial - 1 }), step, serial);
    return { message: request, payload };
  }

  for (const step of steps) {
    const role = choose(['stranger', 'agent', 'agent', 'agent', 'viewer', 'operator'], step.role);
    if (!peers[role] || peers[role].channel.closed) peers[role] = await dial(role, step);
    const peer = peers[role];
    peer.channel.sendFrames([frameOf(compose(role, peer, step, ++serial), step)]);
    for (let turns = 0; turns < 3; turns++) await turn();
    world.clock.advance(5);
    count('messages');
    count(peer.channel.closed ? 'closed' : 'survived');
    assert.deepEqual(
      [shop.manifest().digest, honest.generation],
      [world.built.live.manifest.digest, generation],
    );
    assert.deepEqual(world.errors, []);
  }
  for (const { channel } of Object.values(peers)) channel.close();
  assert.equal(shop.status().generation, generation);
  return honest;
}
