import ELK from 'elkjs/lib/elk-api.js';
import workerUrl from 'elkjs/lib/elk-worker.min.js?url';
import type { Layout } from './drawing.js';

let elk: InstanceType<typeof ELK> | undefined;

/** In a worker, so that a large graph never keeps the page from reading its feed. */
export const layout: Layout = (graph) => (elk ??= new ELK({ workerUrl })).layout(graph);
