// Runs Bluesky's PLC, PDS, AppView and Ozone, and acts on them for bluesky.py.
// Each line of input is a command in JSON and gets one line of output. The end of input stops the services.
import './loopback.mjs'
import { createRequire } from 'node:module'
import { createInterface } from 'node:readline'
import { pathToFileURL } from 'node:url'

const POSTS = 'app.bsky.feed.post'
const PASSWORD = 'only for tests'
const PIXEL = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==',
  'base64',
)

console.log = console.error
const { packages, postgres, maxThreadDepth } = JSON.parse(process.argv[2])
const { TestNetwork } = await import(pathToFileURL(createRequire(`${packages}/`).resolve('@atproto/dev-env')))
const network = await TestNetwork.create({
  dbPostgresUrl: postgres,
  dbPostgresSchema: 'test',
  bsky: { maxThreadDepth },
})
const moderator = network.ozone.getModClient()
const agents = new Map()
const posts = new Map()
const otherLabels = []

const authorOf = (uri) => agents.get(uri.split('/')[2])
const strongRef = (uri) => ({ uri, cid: posts.get(uri).cid })
const subjectOf = (id) =>
  id.startsWith('did:')
    ? { $type: 'com.atproto.admin.defs#repoRef', did: id }
    : { $type: 'com.atproto.repo.strongRef', ...strongRef(id) }

async function embedOf(agent, { images, link, quote }) {
  let media
  if (images.length) {
    const { data } = await agent.uploadBlob(PIXEL, { encoding: 'image/png' })
    media = { $type: 'app.bsky.embed.images', images: images.map((alt) => ({ alt, image: data.blob })) }
  } else if (link) {
    media = { $type: 'app.bsky.embed.external', external: { uri: link, title: 'A link', description: '' } }
  }
  if (!quote) return media
  const record = { $type: 'app.bsky.embed.record', record: strongRef(quote) }
  return media ? { $type: 'app.bsky.embed.recordWithMedia', record, media } : record
}

// In production the AppView subscribes to the labeler. The development one does not.
async function copyLabels() {
  const columns = ['src', 'uri', 'cid', 'val', 'neg', 'cts']
  const labels = await network.ozone.ctx.db.db.selectFrom('label').select(columns).execute()
  await network.bsky.db.db.transaction().execute(async (appview) => {
    await appview.deleteFrom('label').execute()
    for (const label of [...labels, ...otherLabels]) await appview.insertInto('label').values(label).execute()
  })
}

const commands = {
  describe: () => ({
    appview: network.bsky.port,
    pds: network.pds.port,
    plc: network.plc.port,
    labeler: network.ozone.port,
    labeler_did: network.ozone.ctx.cfg.service.did,
  }),

  async account({ handle }) {
    const agent = network.pds.getAgent()
    await agent.createAccount({ handle, email: `mail@${handle}`, password: PASSWORD })
    agents.set(agent.did, agent)
    return agent.did
  },

  async post({ did, text, createdAt, parent, more, ...attached }) {
    const agent = agents.get(did)
    const record = { $type: POSTS, text, createdAt, ...more }
    if (parent) {
      record.reply = { parent: strongRef(parent), root: posts.get(parent).record.reply?.root ?? strongRef(parent) }
    }
    const embed = await embedOf(agent, attached)
    if (embed) record.embed = embed
    const { uri, cid } = await agent.post(record)
    posts.set(uri, { cid, record })
    return uri
  },

  async rewrite({ uri, changes }) {
    const [, , repo, collection, rkey] = uri.split('/')
    const record = { ...posts.get(uri).record, ...changes }
    const { data } = await authorOf(uri).com.atproto.repo.putRecord({ repo, collection, rkey, record })
    posts.set(uri, { cid: data.cid, record })
  },

  async replace({ uri, changes }) {
    const [, , repo, collection, rkey] = uri.split('/')
    const value = { ...posts.get(uri).record, ...changes }
    const writes = [
      { $type: 'com.atproto.repo.applyWrites#delete', collection, rkey },
      { $type: 'com.atproto.repo.applyWrites#create', collection, rkey, value },
    ]
    const { data } = await authorOf(uri).com.atproto.repo.applyWrites({ repo, writes })
    posts.set(uri, { cid: data.results[1].cid, record: value })
  },

  unlike: ({ did, uri }) => agents.get(did).deleteLike(uri),
  like: ({ did, uri }) => agents.get(did).like(uri, posts.get(uri).cid),
  repost: ({ did, uri }) => agents.get(did).repost(uri, posts.get(uri).cid),
  follow: ({ did, followed }) => agents.get(did).follow(followed),
  delete: ({ uri }) => authorOf(uri).deletePost(uri),

  async list({ did }) {
    const { graph } = agents.get(did).app.bsky
    const record = { name: 'A list', createdAt: new Date().toISOString() }
    const list = await graph.list.create({ repo: did }, { ...record, purpose: 'app.bsky.graph.defs#referencelist' })
    const pack = await graph.starterpack.create({ repo: did }, { ...record, list: list.uri })
    return [list.uri, pack.uri]
  },

  async addToList({ list, did }) {
    const record = { list, subject: did, createdAt: new Date().toISOString() }
    return (await authorOf(list).app.bsky.graph.listitem.create({ repo: list.split('/')[2] }, record)).uri
  },

  takeOffList: ({ uri }) =>
    authorOf(uri).app.bsky.graph.listitem.delete({ repo: uri.split('/')[2], rkey: uri.split('/')[4] }),

  optOut: ({ did }) =>
    agents.get(did).upsertProfile(() => ({
      labels: { $type: 'com.atproto.label.defs#selfLabels', values: [{ val: '!no-unauthenticated' }] },
    })),
  deactivate: ({ did }) => agents.get(did).com.atproto.server.deactivateAccount({}),
  reactivate: ({ did }) => agents.get(did).com.atproto.server.activateAccount(),

  async deleteAccount({ did }) {
    const token = await network.pds.ctx.accountManager.createEmailToken(did, 'delete_account')
    await agents.get(did).com.atproto.server.deleteAccount({ did, token, password: PASSWORD })
  },

  takeDown: ({ id, hours }) =>
    moderator.performTakedown({ subject: subjectOf(id), durationInHours: hours ?? undefined }),
  reverseTakedown: ({ id }) => moderator.performReverseTakedown({ subject: subjectOf(id) }),
  label: ({ uri, add, withdraw }) =>
    moderator.emitEvent({
      subject: subjectOf(uri),
      event: { $type: 'tools.ozone.moderation.defs#modEventLabel', createLabelVals: add, negateLabelVals: withdraw },
    }),
  labelAs({ src, uri, val }) {
    otherLabels.push({ src, ...strongRef(uri), val, neg: false, cts: new Date().toISOString() })
  },
  takeDownAtPds: ({ uri }) =>
    network.pds
      .getAgent()
      .com.atproto.admin.updateSubjectStatus(
        { subject: subjectOf(uri), takedown: { applied: true } },
        { encoding: 'application/json', headers: network.pds.adminAuthHeaders() },
      ),

  async settle() {
    // The first round lets Ozone tell the PDS, and the second lets the PDS tell the AppView.
    for (let round = 0; round < 2; round++) await network.processAll(120_000)
    await copyLabels()
  },
}

for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...given } = JSON.parse(line)
  let answer
  try {
    answer = { result: (await commands[command](given)) ?? null }
  } catch (error) {
    answer = { error: error.stack }
  }
  process.stdout.write(`${JSON.stringify(answer)}\n`)
}
await network.close()
process.exit()
