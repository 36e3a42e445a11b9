import { replyText } from './replies.js';
import type { Route } from './route.js';

export interface Readiness {
  /** Undefined unless it leads. */
  term: object | undefined;
  leadership: { standsBy: boolean; failing: boolean; storeFull: boolean };
}

/** `/healthz`: the process answers. It needs no orchestrator, so that a probe does not kill one that is loading. */
export const livenessRoute: Route = {
  anyHost: true,
  matches: (path) => path === '/healthz',
  answer: ({ response }) => replyText(response, 200, 'ok'),
};

/** `/readyz`: it leads and its store has room, so it takes agents and pushes. */
export const readinessRoute = (orchestrator: Readiness): Route => ({
  anyHost: true,
  matches: (path) => path === '/readyz',
  answer({ response }) {
    if (orchestrator.leadership.storeFull) return replyText(response, 503, 'store full');
    if (orchestrator.term) return replyText(response, 200, 'leading');
    // No reason is given: it may name addresses, and any site can read this answer.
    const { standsBy, failing } = orchestrator.leadership;
    replyText(response, 503, standsBy && !failing ? 'standing by' : 'store unavailable');
  },
});
