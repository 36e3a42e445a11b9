import { describe, expect, test } from 'vitest';
import { MemoryDatabase } from '../../src/store/memory.js';
import { leaseContract, storeContract } from './contract.js';
import { claim, open } from './support.js';

const place = (shared) => () => {
  const database = new MemoryDatabase({ shared });
  return async () => database.open();
};

describe('exclusive', () => storeContract(place(false)));
describe('shared', () => leaseContract(place(true)));

test('an exclusive database has one handle at a time, and the next leads at once', async () => {
  const database = new MemoryDatabase();
  const first = database.open();
  await first.acquire(claim('first'));
  expect(() => database.open()).toThrow(expect.objectContaining({ code: 'store-locked' }));
  await first.close();
  expect(await database.open().acquire(claim('second'))).toMatchObject({ taken: true, epoch: 2 });
});

test('the identity and the lease follow the randomness and the clock given', async () => {
  let now = 0;
  const random = (length) => Buffer.alloc(length, 7);
  const database = new MemoryDatabase({ shared: true, clock: { now: () => now }, random });
  const [leader, standby] = [database.open(), database.open()];
  expect(leader.identity).toEqual({ storeId: '07'.repeat(16), keySeed: random(32) });
  await leader.acquire(claim('leader', { leaseMs: 100 }));
  await leader.close();
  now = 99;
  expect(await standby.acquire(claim('standby'))).toMatchObject({ taken: false, remainingMs: 1 });
  now = 100;
  expect(await standby.acquire(claim('standby'))).toMatchObject({ taken: true, epoch: 2 });
});

test('store: "memory" gives a new store each time', async () => {
  const [a, b] = [await open({ store: 'memory' }), await open({ store: 'memory' })];
  expect(a.identity.storeId).not.toBe(b.identity.storeId);
});
