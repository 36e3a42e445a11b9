import { describe, expect, test } from 'vitest';
import { bslBundle } from '../../src/bsl.js';
import { Platform } from './platform/index.js';
import { fail } from './platform/values.js';
import { lostReply, lostRequest, refusal, returning, silence, target, version } from './support.js';

const sum = (root) => root.module('Расчет').Сумма();

async function serving(options) {
  const driver = await target(options);
  await driver.push(version(1));
  return driver;
}

/** The old root serves, nothing is left of the candidate, and the next push works. */
async function expectUnharmed({ platform, active, push, losses }) {
  expect(losses).toBe(0);
  expect(await sum(active)).toBe(1);
  expect([platform.activeKey, platform.roots, platform.leftovers]).toEqual([
    'generation-1',
    ['generation-1'],
    [],
  ]);
  expect(await sum(await push(version(2)))).toBe(2);
}

describe('stage', () => {
  test.each([
    ['decode', 'decode', () => fail('сбой')],
    ['upload', 'upload', () => fail('сбой')],
    ['connect', 'connect', (_, url) => fail(`Не удалось открыть ${url}`)],
    ['registration-result', 'connect', () => 'ДругоеИмя'],
  ])('stops at a failure in %s, and keeps what was registered before it', async (step, call, fault) => {
    const driver = await serving();
    const { platform } = driver;
    let count = 0;
    platform.calls[call] = (real, ...args) => (++count === 2 ? fault(real, ...args) : real(...args));
    const bundle = await bslBundle(Array.from('АБВГДЕЖЗКЛМН', (name) => returning(name, 1)));
    const error = await refusal(driver.prepare(bundle));
    expect(error).toMatchObject({ code: 'engine-failed', phase: 'stage', module: 'Б' });
    expect(error.message).toContain(`step ${step}`);
    expect(error.message).not.toMatch(/tempstorage|seanceId/);
    expect(count).toBe(2);
    await expectUnharmed(driver);
    await driver.push(bundle);
    expect(platform.connects).toBe(14);
  });

  const edit = (change) => (reply) => {
    const receipt = JSON.parse(reply);
    change(receipt, receipt.connected[0]);
    return JSON.stringify(receipt);
  };
  const failure = {
    item_index: 0,
    phase: 'connect',
    outcome: 'known_pre_swap',
    diagnostic: '',
    orphan_url: false,
  };
  test.each([
    ['an extra key', edit((receipt) => (receipt.more = 1))],
    ['a missing key', edit((receipt) => delete receipt.failure)],
    ['a repeated key', (reply) => reply.replace('{', '{"status":"failed",')],
    ['another version', edit((receipt) => (receipt.schema_version = 1))],
    ['another transaction', edit((receipt) => (receipt.transaction_id = crypto.randomUUID()))],
    ['another index', edit((receipt) => (receipt.batch_index = 1))],
    ['another digest', edit((receipt) => (receipt.batch_digest = '0'.repeat(64)))],
    ['a number that is not plain', (reply) => reply.replace('"batch_count":1', '"batch_count":1.0')],
    ['another artifact', edit((_, item) => (item.artifact_sha256 = '0'.repeat(64)))],
    ['no artifact', edit((receipt) => (receipt.connected = []))],
    ['a malformed URL', edit((_, item) => (item.temp_storage_url = 'e1cib/tempstorage/1'))],
    [
      'a contradiction',
      edit((receipt) => Object.assign(receipt, { status: 'failed', connected: [], failure })),
    ],
    ['two lines', (reply) => reply.replace(',', ',\n')],
    ['over 128 KiB', (reply) => reply + ' '.repeat(128 * 1024)],
  ])('takes no receipt with %s, and learns from 1C what was registered', async (_, change) => {
    const driver = await serving();
    driver.platform.inject('stage', (run) => change(run()));
    const error = await refusal(driver.push(version(2)));
    expect(error).toMatchObject({ code: 'engine-failed', phase: 'stage' });
    expect(error.message).toContain('is not the receipt');
    await expectUnharmed(driver);
    expect(driver.platform.connects).toBe(2);
  });
});

describe('prepare', () => {
  test.each([
    ['a lost request', lostRequest],
    ['a lost reply', lostReply],
    ['a grouped number', (run) => run().replace(/1234$/, '1\u00a0234')],
    ['a leading zero', (run) => run().replace(/1234$/, '01234')],
    ['an empty field', (run) => run().replace(/1234$/, '')],
    ['an extra field', (run) => `${run()}|1`],
    ['another predecessor', (run) => run().replace('|generation-1|', '|-|')],
    ['no text', (run) => void run()],
  ])('is refused after %s', async (_, fault) => {
    const driver = await serving();
    driver.platform.inject('prepare', fault);
    expect(await refusal(driver.push(version(2)))).toMatchObject({ code: 'engine-failed', phase: 'prepare' });
    await expectUnharmed(driver);
  });

  test('is refused when 1C makes no instance', async () => {
    const driver = await serving();
    driver.platform.calls.create = () => void delete driver.platform.calls.create;
    expect(await refusal(driver.push(version(2)))).toMatchObject({ code: 'probe-failed', module: 'Расчет' });
    await expectUnharmed(driver);
  });

  test('times out, and what 1C finishes later is cleared away', async () => {
    const driver = await serving();
    let finish;
    driver.platform.inject('prepare', (run) => new Promise((resolve) => (finish = () => resolve(run()))));
    const error = await refusal(driver.prepare(await version(2), { timeoutMs: 200 }));
    expect(error).toMatchObject({ code: 'timeout', message: '1C was still creating Расчет after 200 ms.' });
    finish();
    await expectUnharmed(driver);
  });

  test('names the call that it timed out behind', async () => {
    const driver = await serving();
    let finish;
    driver.platform.inject('call', (run) => new Promise((resolve) => (finish = () => resolve(run()))));
    const called = sum(driver.active);
    await expect.poll(() => finish).toBeDefined();
    const error = await refusal(driver.prepare(await version(2), { timeoutMs: 50 }));
    expect(error).toMatchObject({
      code: 'timeout',
      message: '1C was still running Расчет.Сумма after 50 ms.',
    });
    finish();
    expect(await called).toBe(1);
    await expectUnharmed(driver);
  });

  test('does not blame an original for an executor that fails', async () => {
    const driver = await serving();
    driver.platform.inject('originals', lostRequest, 2);
    const error = await refusal(driver.push(bslBundle([returning('А', '@Налоги')])));
    expect(error).toMatchObject({
      code: 'engine-failed',
      message: expect.stringContaining('socket hang up'),
    });
  });
});

describe('a swap with no receipt', () => {
  test.each([
    ['a lost reply', lostReply, 1],
    ['a garbled reply', (run) => run().replace('|1|', '|0|'), 1],
    ['an error after it ran', (run) => (run(), Promise.reject('{<Неизвестный модуль>(1)}: сбой')), 1],
    ['a lost request', lostRequest, 2],
    ['a reply that never comes', (run) => (run(), silence()), 1],
  ])('is settled by reading the active root after %s', async (_, fault, swaps) => {
    const { platform, push } = await serving({ timeoutMs: 200 });
    platform.inject('swap', fault);
    expect(await sum(await push(version(2)))).toBe(2);
    expect(platform.sent('swap')).toHaveLength(1 + swaps);
    expect([platform.activeKey, platform.roots, platform.leftovers]).toEqual([
      'generation-2',
      ['generation-2'],
      [],
    ]);
  });

  test('keeps both roots and stays undecided while 1C is silent', async () => {
    const { platform, push, warnings } = await serving();
    platform.inject('swap', (run) => ((platform.down = true), lostReply(run)));
    let ended = false;
    const pushed = push(version(2)).finally(() => (ended = true));
    await expect.poll(() => warnings).toMatchObject([{ code: 'outcome-unknown', phase: 'swap' }]);
    expect([ended, platform.roots]).toEqual([false, ['generation-1', 'generation-2']]);
    platform.down = false;
    expect(await sum(await pushed)).toBe(2);
  });

  test('cannot take effect after it has been reported as failed', async () => {
    const driver = await serving();
    const delayed = [];
    driver.platform.inject('swap', (run) => (delayed.push(run), lostRequest()), 3);
    const root = await driver.prepare(await version(2));
    expect(await refusal(driver.swap(root))).toMatchObject({ code: 'swap-failed', phase: 'swap' });
    expect(delayed).toHaveLength(3);
    for (const run of delayed) expect(run).toThrow('A later instruction has run already');
    await driver.engine.dispose(root, 'discarded');
    await expectUnharmed(driver);
  });

  test('is not taken for done on the word of a saved receipt', async () => {
    const driver = await serving();
    const { platform } = driver;
    const old = platform.active;
    platform.inject('swap', (run) => {
      run();
      platform.context.put('RuntimeWorkerActiveGeneration', old);
      return lostRequest();
    });
    expect((await refusal(driver.push(version(2)))).code).toBe('swap-failed');
    expect(platform.activeKey).toBe('generation-1');
  });

  test('ends as unknown when the engine is closed first', async () => {
    const { platform, push, engine, warnings } = await serving();
    platform.inject('swap', () => ((platform.down = true), lostRequest()));
    const pushed = refusal(push(version(2)));
    await expect.poll(() => warnings).toHaveLength(1);
    await engine.close();
    expect((await pushed).code).toBe('outcome-unknown');
  });
});

test('a repeated swap or discard returns its receipt and does nothing', async () => {
  const { platform, push, prepare, engine } = await serving();
  const replies = [];
  for (const kind of ['swap', 'discard'])
    platform.inject(kind, (run) => (replies.push([run(), run()]), run()));
  await push(version(2));
  await engine.dispose(await prepare(await version(3)), 'discarded');
  const head = String.raw`receipt-v1\|[0-9a-f-]{36}\|(\d)\|[0-9a-f]{64}\|generation-\1`;
  expect(replies[0][0]).toMatch(
    new RegExp(String.raw`^onec-worker-root-swap-${head}\|generation-1\|1\|1234\|1234$`),
  );
  expect(replies[1][0]).toMatch(new RegExp(`^onec-worker-root-discard-${head}$`));
  for (const [first, second] of replies) expect(second).toBe(first);
  expect(platform.activeKey).toBe('generation-2');
});

test('a swap whose guard fails is a known failure, and is not tried again', async () => {
  const driver = await serving();
  const { platform } = driver;
  const root = await driver.prepare(await version(2));
  platform.run(`Контекст.Удалить("${platform.leftovers[0]}")`);
  await expect(driver.swap(root)).rejects.toThrow(
    '1C did not swap to generation 2: The root is not prepared.',
  );
  expect(platform.sent('swap')).toHaveLength(2);
  await driver.engine.dispose(root, 'discarded');
  await expectUnharmed(driver);
});

test.each([lostRequest, lostReply])('a discard with no receipt is settled: %o', async (fault) => {
  const driver = await serving();
  driver.platform.inject('discard', fault);
  await driver.engine.dispose(await driver.prepare(await version(2)), 'discarded');
  await expectUnharmed(driver);
});

test('a call with no receipt is unknown, and is not repeated', async () => {
  const { platform, active } = await serving();
  platform.inject('call', lostReply);
  expect(await refusal(sum(active))).toMatchObject({ code: 'outcome-unknown', phase: 'call' });
  expect(platform.sent('call')).toHaveLength(1);
});

describe('a restart of 1C', () => {
  async function expectRecovery(driver) {
    expect(driver.losses).toBe(1);
    expect(await sum(await driver.push(version(1)))).toBe(1);
    expect([driver.losses, driver.platform.connects]).toEqual([1, 1]);
  }

  test('is noticed by an idle engine', async () => {
    const driver = await serving({ checkMs: 5 });
    driver.platform.restart();
    await expect.poll(() => driver.losses).toBe(1);
    await expectRecovery(driver);
  });

  test('is noticed by a call, which says that it did not run', async () => {
    const driver = await serving();
    driver.platform.restart();
    expect(await refusal(sum(driver.active))).toMatchObject({
      code: 'stale-root',
      message: 'Расчет.Сумма was not called. The session has restarted.',
    });
    await expectRecovery(driver);
  });

  test.each(
    ['settle', 'stage', 'prepare', 'swap'].flatMap((kind) => [
      [kind, 'before'],
      [kind, 'after'],
    ]),
  )('is noticed at %s, %s it runs', async (kind, when) => {
    const driver = await serving();
    await sum(driver.active);
    driver.platform.inject(kind, (run) => {
      if (when === 'after') run();
      driver.platform.restart();
      return when === 'after' ? lostRequest() : run();
    });
    await refusal(driver.push(version(2)));
    await expectRecovery(driver);
  });

  test('is noticed by its new seanceId when the context survives', async () => {
    const driver = await serving();
    driver.platform.restart({ keepContext: true });
    await refusal(driver.push(version(2)));
    expect(driver.losses).toBe(1);
    expect(await sum(await driver.push(version(1)))).toBe(1);
  });
});

describe('a new agent on a running session', () => {
  test('leaves the old root serving until it swaps, and reuses the registrations', async () => {
    const first = await serving();
    const { platform } = first;
    await first.prepare(await version(2));
    const second = await target({ platform });
    const root = await second.prepare(await version(1), { generation: 1 });
    const old = platform.active;
    platform.inject('swap', lostRequest);
    await second.swap(root);
    expect(await sum(root)).toBe(1);
    expect(platform.active).not.toBe(old);
    expect([platform.connects, platform.roots, platform.leftovers]).toEqual([2, ['generation-1'], []]);
  });

  test('displaces the old one, which takes the session back only once it is given up', async () => {
    const first = await serving({ checkMs: 5 });
    const second = await serving({ platform: first.platform });
    await expect.poll(() => first.losses).toBe(1);
    await expect(first.push(version(2))).rejects.toThrow('another agent has taken the 1C session');
    expect(await sum(second.active)).toBe(1);
    await second.engine.close();
    expect(first.platform.activeKey).toBe('generation-1');
    expect(await sum(await first.push(version(2)))).toBe(2);
  });
});

test('an executor that is down at the start is reported less and less often, and serves when it returns', async () => {
  const platform = Object.assign(new Platform(), { down: true });
  let asked = 0;
  const driver = await target({ execute: (text) => (asked++, platform.execute(text)), checkMs: 1 });
  await expect.poll(() => asked).toBeGreaterThan(32);
  await expect(driver.push(version(1))).rejects.toThrow('connection refused');
  platform.down = false;
  expect(await sum(await driver.push(version(1)))).toBe(1);
  expect(driver.warnings[1]).toMatchObject({ message: 'The 1C session cannot be used: connection refused' });
  expect(driver.warnings.length).toBeLessThanOrEqual(Math.log2(asked) + 1);
});
