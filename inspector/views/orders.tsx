import { useLayoutEffect, useState } from 'preact/hooks';
import { isOpen, slotOf } from '../../src/feed/state.js';
import type { ListedOrder } from '../../src/feed/types.js';
import type { OrderState } from '../../src/model/order.js';
import { restingActor, Statechart } from '../chart/statechart.js';
import type { Notice } from '../notices.js';
import { Empty, Facts, Icon, Mark, Missing, Panel, type Tone } from '../parts/basics.js';
import { Confirm } from '../parts/confirm.js';
import { FailureDetail } from '../parts/failure.js';
import { Rows } from '../parts/rows.js';
import { useSession } from '../session.js';
import { someOf, timeOf } from '../words.js';

const tones: Record<OrderState, Tone> = {
  running: 'busy',
  held: 'warn',
  done: 'good',
  failed: 'bad',
  revoked: 'idle',
  unknown: 'bad',
};

const commands = {
  hold: {
    verb: 'Hold',
    from: ['running'],
    effect: ({ isolation, worker }: ListedOrder) =>
      worker
        ? `Its worker, process ${worker.pid}, stops where it is, until the order is rebound.`
        : isolation === 'process'
          ? 'Its processes stop where they are. A rebind ends them, and starts again from the last checkpoint, if any.'
          : 'It stops at its next checkpoint, until it is rebound.',
  },
  rebind: {
    verb: 'Rebind',
    from: ['held', 'unknown'],
    effect: ({ checkpoints, worker, state }: ListedOrder) =>
      worker && state === 'held'
        ? `Its worker, process ${worker.pid}, goes on from where it stopped. Nothing is repeated.`
        : checkpoints === 0
          ? 'It has made no checkpoint, so it starts again on the active generation. All its work is repeated.'
          : 'It continues on the active generation. Work done after its last checkpoint is repeated.',
  },
  revoke: {
    verb: 'Revoke',
    from: ['running', 'held', 'unknown'],
    effect: ({ worker, state }: ListedOrder) =>
      `Its lease ends and it is aborted. It cannot be continued.${worker && state !== 'unknown' ? ` Its worker, process ${worker.pid}, gets SIGTERM.` : ''}`,
  },
};
type Command = keyof typeof commands;

const Standing = ({ order: { state, heldBy } }: { order: ListedOrder }) => (
  <Mark tone={tones[state]}>{heldBy ? `held by ${heldBy}` : state}</Mark>
);

/** Progress is any JSON. `{ done, total }` is drawn as a bar. */
function amountOf(progress: unknown): { done: number; total: number } | undefined {
  const { done, total } = (progress ?? {}) as Record<string, unknown>;
  return typeof done === 'number' && typeof total === 'number' && total > 0 ? { done, total } : undefined;
}

function Progress({ progress }: { progress: unknown }) {
  const amount = amountOf(progress);
  if (!amount) return <code>{JSON.stringify(progress)}</code>;
  return (
    <span class="progress">
      <progress aria-label="Progress" value={amount.done} max={amount.total} />
      {amount.done.toLocaleString('en')} / {amount.total.toLocaleString('en')}
    </span>
  );
}

function Order({ order }: { order: ListedOrder }) {
  const session = useSession();
  const { feed, live, operates } = session;
  const [asking, setAsking] = useState<Command>();
  const { id, state, target, generation, lease, progress, failure } = order;
  // An order that has ended has no actor, and its state names its final one.
  const actor = feed.actors.get(slotOf({ kind: 'order', name: id })) ?? restingActor('order', id, state);
  const act = async (): Promise<Notice> => {
    const after = await live.request(`order.${asking!}`, { id });
    const tone = after.state === 'failed' || after.state === 'unknown' ? 'warn' : 'good';
    return { tone, text: `The order ${id} is ${after.state}.` };
  };
  const offered = Object.entries(commands).filter(([, { from }]) => operates && from.includes(state));
  const tools = (
    <>
      <Standing order={order} />
      <span class="grow" />
      {offered.map(([command, { verb }]) => (
        <button key={command} onClick={() => setAsking(command as Command)}>
          {verb}…
        </button>
      ))}
    </>
  );
  return (
    <>
      <Panel title={`Order ${id}`} class="details" tools={tools}>
        <Facts
          facts={{
            Export: `${order.export} of ${order.module}`,
            Target: <a href={session.href({ target })}>{target}</a>,
            Generation: (
              <a href={session.href({ view: 'generations', generation: String(generation) })}>{generation}</a>
            ),
            Lease: `${lease.number}, of epoch ${lease.epoch}`,
            Process: order.pid,
            Worker: order.worker?.pid,
            Checkpoints: order.checkpoints,
            Dispatched: `${timeOf(order.at, feed.at)} by ${order.by}`,
            Progress: progress !== undefined && <Progress progress={progress} />,
          }}
        />
        {failure && <FailureDetail failure={failure} />}
      </Panel>
      <Panel title="Statechart" class="grow">
        <Statechart kind="order" actor={actor} direction="DOWN" />
      </Panel>
      {asking && (
        <Confirm
          title={`${commands[asking].verb} the order ${id}?`}
          verb={commands[asking].verb}
          disabled={!commands[asking].from.includes(state)}
          act={act}
          onClose={() => setAsking(undefined)}
        >
          <p>
            {commands[asking].from.includes(state)
              ? commands[asking].effect(order)
              : `It is ${state} by now.`}
          </p>
        </Confirm>
      )}
    </>
  );
}

export function Orders() {
  const session = useSession();
  const { feed, route } = session;
  const orders = feed.orders.toSorted((a, b) => Number(isOpen(b)) - Number(isOpen(a)));
  const selected = route.order ? orders.find(({ id }) => id === route.order) : orders[0];
  // An order that ends moves down the list, and the next one's buttons must not take the place of its own.
  useLayoutEffect(() => {
    if (selected && !route.order) session.settle({ order: selected.id });
  });
  const held = [...feed.targets.values()].filter((target) => target.held).map(({ name }) => name);
  if (!selected && !route.order) {
    return (
      <Empty title="No work orders">
        An order is an operation that lasts minutes or hours. Start one with{' '}
        <code>rootswap order dispatch</code>.
      </Empty>
    );
  }
  const row = (order: ListedOrder) => {
    const amount = amountOf(order.progress);
    const href = session.href({ view: 'orders', order: order.id });
    return (
      <a key={order.id} class="row" href={href} aria-current={order === selected}>
        <b class="clip">{order.id}</b>
        <span class="number">
          <Standing order={order} />
        </span>
        <small class="dim clip">
          {order.export} · {order.target} · generation {order.generation}
        </small>
        <small class="dim number">{amount && `${Math.floor((amount.done / amount.total) * 100)}%`}</small>
      </a>
    );
  };
  return (
    <>
      <Panel
        title="Orders"
        class="cards"
        tools={<span class="count">{orders.filter(isOpen).length} open</span>}
      >
        {held.length > 0 && (
          <p class="banner warn holds">
            <Icon name="warn" /> A push holds {someOf(held)}.
          </p>
        )}
        <Rows items={orders} rowHeight={54} row={row} />
      </Panel>
      <div class="column">
        {selected ? (
          <Order key={selected.id} order={selected} />
        ) : (
          <Missing what={`order ${route.order}`}>
            The page has the open orders and the last 50 that ended. <code>rootswap order list</code> has
            more.
          </Missing>
        )}
      </div>
    </>
  );
}
