import type { Command } from 'commander';
import type { GenerationStatus, RegistryStatus, TargetStatus } from '../model/api.js';
import { describeOrigin } from '../model/origin.js';
import { maxReported } from '../protocol/messages.js';
import { clientCommand, type ConnectionFlags, withClient } from './shared/connect.js';
import { print, printJson, printTable, style, type Text } from './shared/output.js';
import { statusLines } from './shared/trial-words.js';
import { count, duration, instant, some } from './shared/words.js';

const stateColours = {
  empty: 'dim',
  ready: 'green',
  preparing: 'cyan',
  broken: 'red',
  closed: 'dim',
} as const;

function targetRow(target: TargetStatus): Text[] {
  const { name, state, link, generation, pins, held, reason, failure, trouble, warnings } = target;
  return [
    name,
    style(
      (trouble ?? warnings) && state === 'ready' ? 'yellow' : stateColours[state],
      `${state}${reason ? ` (${reason})` : ''}${held ? ', held' : ''}`,
    ),
    link === 'connected' ? link : style('yellow', link),
    generation ?? '-',
    pins,
    failure?.message ?? trouble?.message.split('\n')[0] ?? warnings?.[0]?.message ?? '',
  ];
}

function drainingRows(targets: TargetStatus[]): Text[][] {
  const roots = targets.flatMap(({ name, draining }) => draining.map((root) => ({ name, ...root })));
  return roots
    .sort((a, b) => a.generation - b.generation)
    .flatMap(({ name, generation, count: total, ageMs, pins }) => {
      const rows: Text[][] = pins.map((pin) => [generation, name, pin.id, duration(pin.ageMs), pin.label]);
      // One row may stand for many calls of one export, so only an empty or a full list leaves any out.
      if (total === pins.length || (pins.length > 0 && pins.length < maxReported)) return rows;
      // Unlisted operations have no age of their own, but began before their generation was replaced.
      const rest = count(total - pins.length, pins.length > 0 ? 'other operation' : 'unlabelled operation');
      return [...rows, [generation, name, '-', `over ${duration(ageMs)}`, style('dim', rest)]];
    });
}

function generationRow(status: GenerationStatus): Text[] {
  const { generation, active, retained, quarantined, pins, modules, at, digest } = status;
  const holds = [active && 'active', !active && retained && 'retained', quarantined && 'quarantined'];
  const kept = [...holds, pins > 0 && count(pins, 'pin')].filter(Boolean).join(', ');
  return [
    generation,
    active ? style('green', kept) : kept,
    modules,
    instant(at),
    digest.slice(0, 12),
    describeOrigin(status.origin),
  ];
}

function section(header: string[], rows: Text[][]): void {
  if (rows.length === 0) return;
  print();
  printTable(header, rows);
}

function show({
  name,
  state,
  generation,
  targets,
  generations,
  candidate,
  queued,
  waiting = [],
}: RegistryStatus): void {
  print(
    style('bold', name),
    ' is ',
    style(stateColours[state], state),
    generation === null ? ', with no generation' : `, on generation ${generation}`,
    `, with ${count(targets.length, 'target')}`,
  );
  if (candidate?.canary) for (const line of [[], ...statusLines(candidate.canary)]) print(...line);
  else if (candidate) print(`generation ${candidate.generation} is under way: ${candidate.state}`);
  if (queued > 0) print(`${queued} more waiting to be pushed`);
  for (const { kind, key, reason } of waiting) print(`  ${kind} ${key} waits ${reason}`);
  section(['target', 'state', 'link', 'generation', 'pins', ''], targets.map(targetRow));
  section(['draining', 'target', 'pin', 'age', 'label'], drainingRows(targets));
  const newestFirst = generations.toSorted((a, b) => b.generation - a.generation);
  const origins = generations.some(({ origin }) => describeOrigin(origin));
  section(
    ['generation', 'kept as', 'modules', 'pushed', 'digest', origins ? 'origin' : ''],
    newestFirst.map(generationRow),
  );
}

export function statusCommand(): Command {
  return clientCommand('status')
    .description('show the targets, the generations, and what keeps old code alive')
    .action((flags: ConnectionFlags) =>
      withClient(flags, async ({ client, registry }) => {
        const status = await registry.status();
        if (flags.json) return printJson(status);
        show(status);
        if (flags.registry !== undefined && status.state !== 'empty') return;
        const others = (await client.registries()).filter((name) => name !== registry.name);
        if (others.length === 0) return;
        print();
        print(style('dim', `Other registries, for --registry: ${some(others, 20)}`));
      }),
    );
}
