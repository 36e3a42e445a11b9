import { describe, expect, it, onTestFinished } from 'vitest';
import { Log } from '../../src/feed/log.ts';
import { Recorder } from '../../src/orchestrator/inspection/recorder.ts';
import { formatRecording, parseRecording } from '../../src/feed/recording.ts';
import { OrchestratorCore } from '../../src/orchestrator/core.ts';
import { resolveSettings } from '../../src/orchestrator/settings.ts';
import { openStore } from '../../src/store/open.ts';
import { versioned } from '../support/fleet.js';
import { folder } from '../support/folder.js';

async function openHost(dataDir) {
  const store = await openStore({ dataDir });
  const host = await OrchestratorCore.open({ store, settings: resolveSettings({}) });
  let closing;
  const close = () => (closing ??= host.close().then(() => store.close()));
  onTestFinished(close);
  return {
    host,
    close,
    push: async (v) => host.registry('shop').push(await versioned(v), { minTargets: 0 }),
  };
}

async function record() {
  const dataDir = folder();
  const recorder = new Recorder({ registry: 'shop', title: 'seed 7' });
  const first = await openHost(dataDir);
  recorder.watch(first.host);
  await first.push('one');
  await first.close();
  recorder.note('the orchestrator restarts');
  const second = await openHost(dataDir);
  recorder.watch(second.host);
  await second.push('two');
  return recorder.text();
}

describe('a recording', () => {
  it('follows a registry across a restart, with its notes and its code', async () => {
    const { title, log, modules, sources } = parseRecording(await record(), 'a.json');
    expect(title).toBe('seed 7');
    expect(log.head.summary).toMatchObject({ state: 'ready', generation: 2, epoch: 2 });
    expect(log.head.pushes.map(({ generation }) => generation)).toEqual([2, 1]);
    const labels = log.head.traces[0].messages.map(({ label }) => label);
    expect(labels).toEqual(['reserve', 'reserved', 'commit', 'committed']);
    const noted = log.entries.findIndex(({ type }) => type === 'rootswap.note');
    expect(log.at(noted).summary).toMatchObject({ state: 'closed', epoch: 1 });
    expect(modules.map((list) => sources[list.modules[0].artifact].text)).toEqual([
      'export const version = () => "one";',
      'export const version = () => "two";',
    ]);
  });

  it('ends in the same world when its oldest entries have been folded away', async () => {
    const whole = parseRecording(await record(), 'a.json');
    const log = new Log(undefined, 12);
    for (const entry of whole.log.entries) log.add([entry]);
    expect(log.entries.length).toBeLessThanOrEqual(12);
    const read = parseRecording(formatRecording({ ...whole, log }), 'b.json');
    expect(read.log.head).toEqual(whole.log.head);
  });

  it('says what is wrong with a file that it cannot read', async () => {
    const text = await record();
    const changed = (change) => JSON.stringify({ ...JSON.parse(text), ...change });
    const cases = [
      ['', 'a.json is not a rootswap recording'],
      ['{"name":"x"}', 'a.json is not a rootswap recording'],
      [text.slice(0, 500), 'cut short'],
      [changed({ version: 2 }), 'of version 2'],
      [changed({ entries: 1 }), 'its "entries" is not as expected'],
      [changed({ entries: [{ type: 'rootswap.sync', at: 1 }] }), 'its entry 0 cannot be read'],
    ];
    for (const [given, message] of cases) expect(() => parseRecording(given, 'a.json')).toThrow(message);
    expect(parseRecording(`\uFEFF${text}\r\n`, 'a.json').title).toBe('seed 7');
  });
});
