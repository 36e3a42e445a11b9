import { answer, given, now, product } from '../support.js';

const { count = 1, call, root, ...options } = given();
const { connect } = await product('agent/joined.js', root);
const agents = [];
while (agents.length < count) {
  const batch = Array.from({ length: Math.min(50, count - agents.length) }, () => connect(options));
  agents.push(...(await Promise.all(batch)));
}
// Each generation is run, so that what is measured includes what running leaves behind.
if (call) agents[0].on('swap', () => agents[0].module('a').run(1));

let watch;
answer(undefined, {
  generations: () => [...new Set(agents.map((agent) => agent.generation))],
  watchLoop() {
    watch = { last: now(), longest: 0 };
    watch.timer = setInterval(() => {
      watch.longest = Math.max(watch.longest, now() - watch.last);
      watch.last = now();
    }, 1);
  },
  /** The longest gap between two ticks of a 1 ms timer. */
  longestStall: () => (clearInterval(watch.timer), Math.max(watch.longest, now() - watch.last)),
});
