// Which messages may overtake which, on a channel with flow control.

/** `data` is calls, orders and their results. `code` is everything else. */
export type Lane = 'code' | 'data';

export interface Route {
  lane: Lane;
  /** Messages that share a topic arrive in the order they were sent. They must share their lane too. */
  topics: readonly string[];
  /** `first` never waits, whatever its size. `last` follows everything that was sent before it. */
  place?: 'first' | 'last';
}

export const slotRoute: Route = { lane: 'code', topics: ['slot'] };
/** Artifacts name their turn, so a `discard` or a rollback's `prepare` may overtake them. */
export const artifactsRoute: Route = { lane: 'code', topics: ['artifacts'] };
const heartbeat: Route = { lane: 'code', topics: [], place: 'first' };
const farewell: Route = { lane: 'code', topics: [], place: 'last' };

export const callTopic = (id: number): string => `call ${id}`;

/** For what an agent and its orchestrator say, and for the refusal that ends a client's connection. */
export function routeOf(message: object): Route {
  const { type, id, order } = message as { type?: string; id: number; order?: string };
  if (order !== undefined) {
    // An agent ignores an offer or a hold whose turn is below one that it has seen, for any order.
    return { lane: 'data', topics: [`order ${order}`, ...('turn' in message ? ['order turns'] : [])] };
  }
  switch (type) {
    case 'hello':
    case 'ping':
    case 'pong':
    case 'beat':
    case 'abort':
    case 'dismissed':
      return heartbeat;
    case 'leave':
      return farewell;
    case 'refused':
      return 'turn' in message ? slotRoute : farewell;
    case 'call':
      return { lane: 'data', topics: ['calls', callTopic(id)] };
    case 'result':
      return { lane: 'data', topics: [] };
    default:
      return slotRoute;
  }
}

/**
 * A client's requests keep their order within a series, and may overtake those of another. The series is read
 * from the signed body, so a repeated request falls in the same one and is known by its id.
 */
export function seriesOf(body: string): 'call' | 'order' | 'upload' | 'other' {
  return (/^\{"method":"(call|order|upload)\b/.exec(body)?.[1] as 'call' | 'order' | 'upload') ?? 'other';
}

/** For a request's events, its answer and its `cancel`. */
export function replyRoute(id: number, body: string): Route {
  const series = seriesOf(body);
  return { lane: series === 'call' || series === 'order' ? 'data' : 'code', topics: [`request ${id}`] };
}

export function requestRoute(id: number, body: string): Route {
  const { lane, topics } = replyRoute(id, body);
  return { lane, topics: [...topics, seriesOf(body)] };
}
