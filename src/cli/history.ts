import type { Command } from 'commander';
import { describeOrigin, headlineOf } from '../model/origin.js';
import type { PushRecord } from '../model/push.js';
import { clientCommand, type ConnectionFlags, withClient } from './shared/connect.js';
import { print, printJson, printTable, style, type Text } from './shared/output.js';
import { resultSummary } from './shared/trial-words.js';
import { whole } from './shared/values.js';
import { changeSummary, duration, instant, some } from './shared/words.js';

function row(record: PushRecord, origins: boolean): Text[] {
  const { generation, at, kind, restores, barrier, outcome, by, timings, failure, changes, inDoubt } = record;
  const doubt = inDoubt.length > 0 ? ` (was in doubt: ${some(inDoubt)})` : '';
  const lacking = outcome === 'unchanged' ? 'not on it' : 'left behind';
  const behind = record.behind ? ` (${lacking}: ${some(record.behind)})` : '';
  const { canary } = record;
  const reason = record.reason ? `${headlineOf(record.reason)}; ` : '';
  const what = reason + (failure?.message ?? changeSummary(changes) + doubt + behind);
  return [
    generation ?? '-',
    instant(at),
    `${kind}${restores === undefined ? '' : ` to ${restores}`}${barrier ? ', barrier' : ''}${canary ? ', canary' : ''}`,
    style(outcome === 'committed' ? 'green' : outcome === 'refused' ? 'red' : 'dim', outcome),
    by,
    duration(timings.total),
    ...(origins ? [describeOrigin(record.origin)] : []),
    canary ? resultSummary(canary) + (failure?.code.startsWith('canary-') ? '' : `; ${what}`) : what,
  ];
}

function show(records: PushRecord[]): void {
  const origins = records.some(({ origin }) => describeOrigin(origin));
  const header = [
    'generation',
    'when',
    'kind',
    'outcome',
    'by',
    'took',
    ...(origins ? ['origin'] : []),
    'what',
  ];
  printTable(
    header,
    records.map((record) => row(record, origins)),
  );
}

export function historyCommand(): Command {
  return clientCommand('history')
    .description('list pushes, newest first')
    .option('-n, --limit <count>', 'how many', whole, 20)
    .action((flags: ConnectionFlags & { limit: number }) =>
      withClient(flags, async ({ registry }) => {
        const records = await registry.history({ limit: flags.limit });
        if (flags.json) printJson(records);
        else if (records.length === 0) print(`Nothing has been pushed to ${registry.name}.`);
        else show(records);
      }),
    );
}
