import { isOpen, slotOf } from '../../src/feed/state.js';
import { pause } from '../link/live.js';
import type { Work } from '../notices.js';
import { useSession } from '../session.js';
import { count, someOf } from '../words.js';
import { Confirm } from './confirm.js';

export interface Pinned {
  target: string;
  generation: number;
  /** Undefined for all the operations on that generation. */
  pin: number | undefined;
  label: string;
}

/** Long enough for a few heartbeats, which tell whether the operation has ended. */
const watchMs = 5000;

const noSignal =
  'A call through agent.module() has no signal: it ends when its promise settles, or with its process.';

/** Says what asking a pinned operation to stop will do, and then what it did. */
export function StopDialog({ pinned, onClose }: { pinned: Pinned; onClose(): void }) {
  const session = useSession();
  const { feed, live } = session;
  const { target, generation, pin, label } = pinned;
  const what = pin === undefined ? `Each operation on generation ${generation}` : label;
  const ownProcess = feed.targets.get(target)?.engine === 'process';
  const orders = feed.orders
    .filter((order) => isOpen(order) && order.target === target && order.generation === generation)
    .map(({ id }) => id)
    .filter((id) => pin === undefined || label === `order ${id}`);

  const runs = (): boolean => {
    const drain = feed.targets.get(target)?.draining.find((each) => each.generation === generation);
    return !!drain && (pin === undefined || drain.pins.some(({ id }) => id === pin));
  };
  const incarnation = (): string | undefined =>
    feed.actors.get(slotOf({ kind: 'target', name: target }))?.sessionId;
  const act: Work = async (progress) => {
    const before = incarnation();
    const asked = await live.request('abort', { options: { target, generation, pin } });
    progress(`${count(asked, 'operation')} asked. Waiting for ${target} to report…`);
    for (const end = Date.now() + watchMs; runs() && Date.now() < end;) await pause(100);
    // A target that has left, or lost its name to another process, may well be running the operation still.
    if (!feed.targets.has(target) || (before && incarnation() !== before))
      return {
        tone: 'warn',
        text: `${target} has left or was replaced. ${what} was asked to stop, and has not been seen to end.`,
      };
    if (!runs()) return `${what} on ${target} has ended.`;
    if (asked === 0)
      return { tone: 'warn', text: `${what} on ${target} could not be asked to stop. ${noSignal}` };
    const why = 'Code that does not heed its signal runs until it is done, or its process is restarted.';
    return {
      tone: 'warn',
      text: `${what} on ${target} was asked to stop, and has not been seen to end. ${why}`,
    };
  };

  const fails = orders.length === 1 ? 'Fail the order' : 'Fail the orders';
  return (
    <Confirm
      title="Ask to stop?"
      verb={orders.length > 0 ? fails : 'Ask to stop'}
      act={act}
      onClose={onClose}
    >
      {orders.length > 0 && (
        <p class="bad">
          This fails the {orders.length === 1 ? 'order' : 'orders'} {someOf(orders, 10)} for good: a failed
          order cannot be rebound. To move one to the active generation,{' '}
          <a href={session.href({ view: 'orders', order: orders[0]! })}>hold and rebind it</a> instead.
        </p>
      )}
      {ownProcess ? (
        <p>
          <strong>{what}</strong> on {target} has its connection closed, so its client gets no answer. The
          app's handler is not interrupted.
        </p>
      ) : (
        <p>
          <strong>{what}</strong> on {target} has its signal aborted. Code that ignores the signal runs on.{' '}
          {orders.length === 0 &&
            `A request or socket whose code never read the signal has its connection closed. ${noSignal}`}
        </p>
      )}
    </Confirm>
  );
}
