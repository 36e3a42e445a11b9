// Ends the command of a `dev` that was killed.
import { Family } from '../../os/family.js';

const graceMs = 3000;

const [mark, known] = process.argv.slice(2);
await new Family(mark!, known!.split(',')).end(0, graceMs);
