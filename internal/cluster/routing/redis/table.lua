-- The routing table's operations, each atomic. ARGV[1] names one, and the rest are its arguments.
--
--   <prefix>replicas      the set of the replicas' ids
--   <prefix>replica:<id>  a replica's address, its version, and a field "s:<session>" for each session
--   <prefix>table         `since`, from when the table has been kept without a break, and its `server`
--
-- All keys share KEYS[1]'s hash tag, and all expire unless heartbeats renew them.

local prefix = KEYS[1]
local replicas, state = prefix .. 'replicas', prefix .. 'table'

local function replica(id) return prefix .. 'replica:' .. id end

-- age returns the milliseconds for which the table has been kept. A table that was lost starts now.
local function age(silence)
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  local since = tonumber(redis.call('HGET', state, 'since'))
  if since and since <= now then return now - since end
  redis.call('HSET', state, 'since', string.format('%d', now))
  redis.call('PEXPIRE', state, silence)
  return 0
end

local operations = {}

-- connect notes the server's run id. Another run may have loaded an old copy of the table.
function operations.connect()
  local server, silence = ARGV[2], ARGV[3]
  if redis.call('HGET', state, 'server') ~= server then
    redis.call('DEL', state)
    age(silence)
    redis.call('HSET', state, 'server', server)
  end
  return 1
end

-- write is a heartbeat, with changes: "+<session>" or "-<session>". They apply to the version `base`, or
-- replace everything if that is "all". It returns 0, and does nothing, if the record is of another version.
function operations.write()
  local id, address, base, version, ttl, silence = unpack(ARGV, 2, 7)
  local key = replica(id)
  local stored = redis.call('HGET', key, 'version')
  if base == 'all' and tonumber(stored or 0) < tonumber(version) then
    redis.call('DEL', key)
  elseif stored ~= base then
    return 0
  end
  redis.call('HSET', key, 'address', address, 'version', version)
  redis.call('PEXPIRE', key, ttl)
  for i = 8, #ARGV do
    local field = 's:' .. string.sub(ARGV[i], 2)
    if string.sub(ARGV[i], 1, 1) == '+' then
      redis.call('HSET', key, field, '')
    else
      redis.call('HDEL', key, field)
    end
  end
  redis.call('SADD', replicas, id)
  redis.call('PEXPIRE', replicas, ttl)
  if #ARGV == 7 then
    local other = redis.call('SRANDMEMBER', replicas)
    if redis.call('EXISTS', replica(other)) == 0 then redis.call('SREM', replicas, other) end
  end
  if redis.call('PEXPIRE', state, silence) == 0 then age(silence) end
  return 1
end

-- lookup returns the address of the session's replica, or else the table's age.
function operations.lookup()
  local session, silence = ARGV[2], ARGV[3]
  for _, id in ipairs(redis.call('SMEMBERS', replicas)) do
    local fields = redis.call('HMGET', replica(id), 's:' .. session, 'address')
    if fields[1] then return fields[2] end
  end
  return age(silence)
end

function operations.leave()
  redis.call('DEL', replica(ARGV[2]))
  return redis.call('SREM', replicas, ARGV[2])
end

return operations[ARGV[1]]()
