import type { Host } from '../host/host.js';
import { replyText } from './replies.js';
import type { Route } from './routes.js';

/** `/healthz`: the process answers. `/readyz`: it leads, and so takes agents and pushes. */
export const healthRoute = (host: Host): Route => ({
  anyHost: true,
  matches: (path) => path === '/healthz' || path === '/readyz',
  answer({ path, response }) {
    if (path === '/healthz') return replyText(response, 200, 'ok');
    if (host.term) return replyText(response, 200, 'leading');
    // Only the code: the message may name addresses, and any site can read this answer.
    const standsBy = host.leadership.refusal().code === 'not-leader';
    replyText(response, 503, standsBy ? 'standing by' : 'store unavailable');
  },
});
