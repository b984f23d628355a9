# Model-labelled sample, in Rasa's format: a language model wrote these utterances and their labels.
version: "3.1"
nlu:
  - intent: book_train
    examples: |
      - book a train to [Leeds](city) for [tomorrow](day)
      - I need a ticket to [Vienna](city) on [Friday](day)
      - get me a seat on the next train to [Lyon](city)
      - two tickets to [Porto](city) for [Sunday](day) please
      - can I travel to [Hamburg](city) by rail [today](day)
      - reserve a sleeper to [Milan](city) on [Monday](day)
      - I want to take the train on [Thursday](day)
      - one way to [Bristol](city) please
      - find me a connection to [Ghent](city) for [Saturday](day)
      - buy a return ticket to [Zurich](city)
  - intent: ask_weather
    examples: |
      - will it rain in [Oslo](city) [tomorrow](day)
      - what is the weather like in [Madrid](city)
      - how cold will it be on [Tuesday](day)
      - do I need an umbrella [today](day)
      - give me the forecast for [Dublin](city) on [Wednesday](day)
      - is it sunny in [Naples](city)
      - any snow in [Munich](city) on [Saturday](day)
      - how warm is it outside
      - will [Sunday](day) be windy in [Calais](city)
      - tell me the temperature in [Prague](city) [today](day)
  - intent: cancel_booking
    examples: |
      - cancel my trip to [Leeds](city)
      - I no longer need the ticket for [Friday](day)
      - please drop my reservation
      - call off the journey to [Basel](city) on [Monday](day)
      - I cannot travel [tomorrow](day) so cancel it
      - remove my booking for [Thursday](day)
      - I am not going to [Turin](city) after all
      - undo the booking that I just made
      - cancel the train to [York](city) [today](day)
      - give up my seat for [Wednesday](day)
