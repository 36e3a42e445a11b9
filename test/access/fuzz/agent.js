import assert from 'node:assert/strict';
import { setImmediate as turn } from 'node:timers/promises';
import { commitHashOf } from '../../../dist/src/protocol/offer.js';
import { frameOf, mutate } from './mutations.js';
import { read } from './world.js';

/** Speaks to an agent as a relay that has heard everything so far, during its handshake and after. */
export async function fuzzAgent(world, steps, count) {
  const { corpus, generation, built } = world;
  const discarded = corpus.down.findLast(({ message }) => message.type === 'prepare');
  const { offer } = discarded.message;
  const previous = { generation, digest: built.live.manifest.digest };
  const failure = { code: 'evicted', phase: 'connect', message: 'no' };
  const invented = [
    {
      type: 'swap',
      turn: 1,
      root: { generation: offer.generation, digest: offer.digest },
      previous,
      proof: commitHashOf(''),
    },
    { type: 'abort', id: 1, generation, pin: 1 },
    { type: 'ahead', failure },
    { type: 'refused', failure },
  ].map((message) => ({ message }));
  const fromOrchestrator = [
    ...corpus.down,
    ...invented,
    discarded,
    invented[0],
    { message: { type: 'artifacts', turn: 1, sizes: discarded.message.sizes }, payload: discarded.payload },
  ];

  const tap = {
    onMessage: (direction, frame) => direction === 'up' && count(`agent said ${read(frame).message.type}`),
  };
  const agent = await world.target('victim', tap);
  await world.settle('the victim is ready', agent.ready);
  const stopWatching = agent.on('swap', (event) =>
    world.errors.push(`The agent swapped to ${event.generation}.`),
  );
  const live = () => !tap.link.closed && tap.link.listener && agent.status().connected;

  let serial = 0;
  for (const step of steps) {
    const early = step.role % 16 === 0;
    await world.until(
      'the victim has dialled again',
      early ? () => !tap.link.closed && tap.link.listener : live,
    );
    const { link } = tap;
    link.listener.frame(frameOf(mutate(fromOrchestrator, step, ++serial), step));
    for (let turns = 0; turns < 3; turns++) await turn();
    world.clock.advance(5);
    count('messages');
    count(link.closed ? 'closed' : 'survived');
    assert.deepEqual([agent.generation, world.shop.manifest().digest], [generation, previous.digest]);
    assert.deepEqual(world.errors, []);
  }

  if (!tap.link.closed) tap.link.cut();
  await world.until('the victim is back', () => live() && !agent.status().held);
  assert.equal(agent.module('main').version(), 'live');
  stopWatching();
  return agent;
}
