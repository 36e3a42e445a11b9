// Nothing starts before its lease is stored, and nothing is forgotten before its receipt is.
import { crc32 } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import { RootswapError } from '../../src/index.ts';
import { websocketDial } from '../../src/protocol/websocket.ts';
import { failureOf } from '../support/fleet.js';
import { workshop } from './support.js';

const disk = vi.hoisted(() => ({ around: undefined }));

vi.mock('../../src/store/open.ts', async (original) => {
  const real = await original();
  async function openStore(options) {
    const store = await real.openStore(options);
    const write = (epoch, registry, change) => {
      const order = change.put?.find(({ kind }) => kind === 'order-head')?.value;
      const carryOut = () => store.write(epoch, registry, change);
      return order && disk.around ? disk.around(order, carryOut) : carryOut();
    };
    return { ...store, write };
  }
  return { ...real, openStore };
});

/** `around` is given each order that the SQLite store is about to write, and the write itself. */
function disturbWrites(around) {
  disk.around = around;
  onTestFinished(() => void (disk.around = undefined));
}

const full = () => Promise.reject(new RootswapError('store-full', 'store', 'The disk is full.'));
const silence = () => Promise.reject(new RootswapError('store-unavailable', 'store', 'No answer.'));
const sent = (link, type) => link.seen.filter((seen) => seen.type === type).length;

/** A link that replaces `from` with `to` in each message of one type, while `on` is set. */
function spoiling(type, from, to) {
  const self = { on: true, spoilt: 0 };
  const spoil = (frame) => {
    const text = Buffer.from(frame).toString('latin1');
    if (!self.on || !text.includes(`"type":"${type}"`) || !text.includes(from)) return frame;
    self.spoilt++;
    const spoilt = Buffer.from(text.replace(from, to), 'latin1');
    // Otherwise the frame's checksum would catch it first.
    spoilt.writeUInt32BE(crc32(spoilt.subarray(5)), 1);
    return spoilt;
  };
  self.dial = async (address, signal) => {
    const socket = await websocketDial()(address, signal);
    return {
      bufferedBytes: 0,
      send: (frame) => socket.send(spoil(frame)),
      close: () => socket.close(),
      listen: ({ frame, close }) => socket.listen({ frame: (bytes) => frame(spoil(bytes)), close }),
    };
  };
  return self;
}

test('a lease is armed only once the store has it', async () => {
  const { start, link, world, ended } = await workshop();
  let land;
  const landed = new Promise((resolve) => (land = resolve));
  disturbWrites((_, write) => landed.then(write));
  world.allow();
  const starting = start();
  await expect.poll(() => sent(link, 'order.staged')).toBeGreaterThan(2);
  expect([sent(link, 'order.arm'), world.log]).toEqual([0, []]);
  land();
  await starting;
  expect((await ended()).state).toBe('done');
});

test('a lease that the store refuses starts nothing', async () => {
  const { start, heard, world, registry } = await workshop();
  disturbWrites(full);
  expect(await failureOf(start())).toMatchObject({ code: 'store-full' });
  await heard('order.drop');
  expect([await registry.inventory(), world.log]).toEqual([[], []]);
});

test.each([
  ['landed', (write) => write().then(silence)],
  ['did not land', silence],
])('a lease whose write went unanswered and %s runs once when the dispatch is repeated', async (_, fault) => {
  const shop = await workshop();
  shop.world.allow();
  disturbWrites((_, write) => ((disk.around = undefined), fault(write)));
  expect(await failureOf(shop.start())).toMatchObject({ code: 'outcome-unknown' });
  await expect
    .poll(() => shop.registry.status())
    .toMatchObject({ epoch: 2, targets: [{ link: 'connected' }] });
  await shop.start();
  expect((await shop.ended()).state).toBe('done');
  expect(shop.world.log).toEqual(['start v1 at 0', '0 v1', '1 v1', '2 v1', 'end v1']);
});

test('a target keeps a receipt for as long as the store refuses it', async () => {
  const { start, until, ended } = await workshop();
  disturbWrites((order, write) => (order.receipt ? full() : write()));
  await start('echo', ['kept']);
  await until({ state: 'unknown', failure: { code: 'store-full' } });
  disk.around = undefined;
  expect((await ended()).result).toBe('kept');
});

test('a target does not start under a lease that differs from the signed one', async () => {
  const link = spoiling('order.arm', '"epoch":1', '"epoch":2');
  const { start, world, ended } = await workshop({ agent: { dial: link.dial } });
  world.allow();
  await start();
  await expect.poll(() => link.spoilt).toBeGreaterThan(2);
  expect(world.log).toEqual([]);
  link.on = false;
  expect((await ended()).state).toBe('done');
});

test('a receipt that does not match its digest is not stored', async () => {
  const link = spoiling('order.report', '"result":1', '"result":2');
  const { start, until, ended } = await workshop({ agent: { dial: link.dial } });
  await start('echo', [1]);
  await until({ state: 'unknown', failure: { code: 'invalid-message' } });
  link.on = false;
  expect((await ended()).result).toBe(1);
});
