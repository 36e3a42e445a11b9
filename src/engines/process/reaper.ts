// Kills the processes of an app whose supervisor has died.
import { Family } from './family.js';

await new Family(Number(process.argv[2])).end(0);
