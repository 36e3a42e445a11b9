// Ends the process group of an order whose agent has died. A stopped or busy leader could not do that itself.
import { ProcessGroup } from '../../../os/process-group.js';

const [pid, start] = process.argv.slice(2);
await new ProcessGroup({ pid: Number(pid), start: start! }).end(0);
