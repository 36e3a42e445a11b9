// npx rootswap dev examples/workflow/logic -- npx rootswap run
//
// curl -X POST localhost:3000/taxi          opens a claim
// curl -X POST localhost:3000/taxi/submit   sends it an event
// curl localhost:3000                       lists the open claims
import { list, open, send } from './claims.js';

export default function handle(request: Request): Response {
  const [, id, event] = new URL(request.url).pathname.split('/');
  if (request.method !== 'POST' || !id) return Response.json(list());
  const claim = event ? send(id, event) : open(id);
  if (claim) return Response.json(claim);
  return Response.json({ error: `There is no open claim ${id} that can take ${event}.` }, { status: 409 });
}
