// Runs when an agent has died. It ends the process group of an order, or resumes that of an adopted worker. A
// stopped or busy leader could do neither itself.
import { ProcessGroup } from '../../../os/process-group.js';

const [verb, pid, start] = process.argv.slice(2);
const group = new ProcessGroup({ pid: Number(pid), start: start! });
await (verb === 'resume' ? group.signal('SIGCONT') : group.end(0));
