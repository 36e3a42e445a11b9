// Outside the pushed folders, so the worker's own copy is used.
import { setTimeout as sleep } from 'node:timers/promises';

/** Stands for a slow remote service. */
export const fetchTaxRate = () => sleep(100, 0.2);
