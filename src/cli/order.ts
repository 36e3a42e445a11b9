import { Command, Option } from 'commander';
import type { RemoteRegistry } from '../client/registry.js';
import { invalidOption } from '../model/options.js';
import {
  hasEnded,
  type HoldOptions,
  type InventoryOptions,
  type OrderRequest,
  type OrderState,
  orderStates,
  type OrderStatus,
  type OrderSummary,
  type RebindOptions,
  type RevokeOptions,
} from '../model/order.js';
import { clientCommand, type ConnectionFlags, withClient } from './shared/connect.js';
import { exitCodes } from './shared/exit.js';
import {
  note,
  print,
  printJson,
  printTable,
  type Style,
  style,
  type Text,
  transient,
} from './shared/output.js';
import { jsonArgument, milliseconds } from './shared/values.js';
import { count, instant, some } from './shared/words.js';

type Flags = ConnectionFlags & { wait?: boolean };
type DispatchFlags = Flags &
  Pick<OrderRequest, 'id' | 'target' | 'isolation'> & { workspace?: string; base?: string };

const colours: Record<OrderState, Style> = {
  running: 'cyan',
  held: 'yellow',
  done: 'green',
  failed: 'red',
  revoked: 'dim',
  unknown: 'yellow',
};
const waitHelp = 'wait for the end, and exit with 1 unless the order is done';

const stateOf = ({ state, heldBy }: OrderSummary): Text =>
  style(colours[state], heldBy === 'barrier' ? 'held by a barrier' : state);

const json = (value: unknown): string | undefined => JSON.stringify(value);

function row(order: OrderSummary): Text[] {
  const { id, module, target, generation, at, failure, progress } = order;
  const call = `${module}.${order.export}`;
  return [
    id,
    stateOf(order),
    call,
    target,
    generation,
    instant(at),
    failure?.message ?? json(progress) ?? '',
  ];
}

function show(order: OrderStatus): void {
  const { id, target, generation, lease, checkpoints, workspace, receipt, failure } = order;
  const changes = workspace?.changes;
  const remaining = receipt?.remaining?.map(({ pid, command }) => `${pid} (${command})`);
  print(style('bold', id), ' is ', stateOf(order));
  const facts = {
    export: `${order.module}.${order.export}`,
    arguments: order.args?.length ? json(order.args) : undefined,
    lease: `number ${lease.number}, on ${target}, generation ${generation}, epoch ${lease.epoch}`,
    dispatched: `${instant(order.at)} by ${order.by}`,
    process: order.process?.pid,
    worker: order.worker?.pid,
    progress: json(order.progress),
    checkpoint:
      checkpoints > 0 ? `${json(order.checkpoint) ?? ''} (number ${checkpoints})`.trim() : undefined,
    workspace: workspace && `${workspace.path}, from ${workspace.base.slice(0, 12)}`,
    changes:
      changes && `${count(changes.count, 'path')}${changes.count > 0 ? ': ' : ''}${some(changes.paths)}`,
    diff: changes?.digest,
    result: json(order.result),
    failure: failure && `${failure.message} [${failure.code}]`,
    remaining: remaining?.join(', ') ?? (receipt?.stopped === false ? 'it may still be running' : undefined),
    receipt: receipt?.digest,
  };
  for (const [name, fact] of Object.entries(facts)) {
    if (fact !== undefined) print('  ', style('dim', name.padEnd(12)), fact);
  }
}

/** An unknown order is waited for too, since its target may come back. */
async function untilEnded(registry: RemoteRegistry, order: OrderStatus): Promise<OrderStatus> {
  while (!hasEnded(order.state)) {
    transient(`${order.id} is ${order.state} on ${order.target} ${json(order.progress) ?? ''}`);
    const before = order.state;
    order = await registry.observe(order.id, { waitMs: 500 });
    if (order.state === 'unknown' && before !== 'unknown')
      note(style('yellow', 'unknown: '), order.failure!.message);
  }
  if (order.state !== 'done') process.exitCode = exitCodes.refused;
  return order;
}

/** Prints the order that `ask` resolves to. */
const answer = (flags: Flags, ask: (registry: RemoteRegistry) => Promise<OrderStatus>): Promise<void> =>
  withClient(flags, async ({ registry }) => {
    const order = await ask(registry);
    (flags.json ? printJson : show)(flags.wait ? await untilEnded(registry, order) : order);
  });

const about = (name: string, description: string): Command =>
  clientCommand(name).description(description).argument('<order>', 'its id');

export function orderCommand(): Command {
  const dispatch = clientCommand('dispatch')
    .description('start an export on a target as a work order')
    .argument('<module>', 'its path in the folder; the extension may be left out')
    .argument('<export>', 'the name of a function that it exports')
    .argument('[arguments...]', 'each is JSON, or else a string', jsonArgument)
    .option('--id <id>', 'repeating an id starts nothing new (default: random)')
    .option('--target <name>', 'the target to run it on (default: any)')
    .addOption(
      new Option('--isolation <kind>', '"process" gives it a process group of its own').choices([
        'none',
        'process',
      ]),
    )
    .option('--workspace <repo>', 'give it a process and a git worktree of this repository on the target')
    .option('--base <commit>', 'what the worktree starts from (default: HEAD)')
    .option('--wait', waitHelp)
    .action((module: string, name: string, args: unknown[], flags: DispatchFlags) => {
      const { id, target, isolation, workspace: repo, base } = flags;
      if (base !== undefined && repo === undefined) throw invalidOption('--base needs --workspace.', 'order');
      const workspace = repo === undefined ? undefined : { repo, base };
      const request = { id, module, export: name, args, target, isolation, workspace };
      return answer(flags, (registry) => registry.dispatch(request));
    });
  const list = clientCommand('list')
    .description('list orders, newest first')
    .addOption(new Option('--state <state>', 'only those in this state').choices(orderStates))
    .action((flags: Flags & InventoryOptions) =>
      withClient(flags, async ({ registry }) => {
        const { state } = flags;
        const orders = await registry.inventory({ state });
        if (flags.json) printJson(orders);
        else if (orders.length === 0) print(`${registry.name} has no ${state ? `${state} ` : ''}orders.`);
        else
          printTable(
            ['id', 'state', 'export', 'target', 'generation', 'dispatched', 'progress'],
            orders.map(row),
          );
      }),
    );
  const observe = about('show', 'show one order, with its progress or its receipt')
    .option('--wait', waitHelp)
    .action((id: string, flags: Flags) => answer(flags, (registry) => registry.observe(id)));
  const hold = about('hold', 'stop an order at its next checkpoint, or stop its processes')
    .option(
      '--timeout-ms <ms>',
      "how long it may take (default: the orchestrator's drain time-out)",
      milliseconds,
    )
    .action((id: string, flags: Flags & HoldOptions) =>
      answer(flags, (registry) => registry.hold(id, { timeoutMs: flags.timeoutMs })),
    );
  const rebind = about(
    'rebind',
    'continue a held or abandoned order from its checkpoint, on the active generation',
  )
    .option('--target <name>', 'the target to continue on (default: the one that holds it, or any)')
    .option('--wait', waitHelp)
    .action((id: string, flags: Flags & RebindOptions) =>
      answer(flags, (registry) => registry.rebind(id, { target: flags.target })),
    );
  const revoke = about('revoke', "end an order's lease and abort it")
    .option('--grace-ms <ms>', 'how long it has to end by itself (default: 5000)', milliseconds)
    .action((id: string, flags: Flags & RevokeOptions) =>
      answer(flags, (registry) => registry.revoke(id, { graceMs: flags.graceMs })),
    );
  const command = new Command('order').description('start, follow, hold, move or revoke long-running work');
  for (const each of [dispatch, list, observe, hold, rebind, revoke]) command.addCommand(each);
  return command;
}
