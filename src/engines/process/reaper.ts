// Kills the processes of an app whose supervisor has died.
import { AppFamily } from './guard.js';

const family = new AppFamily(Number(process.argv[2]), process.argv[3]!);
await family.note();
await family.end(0);
